#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "comm/failure_monitor.h"
#include "singa/comm/blob.h"
#include "singa/comm/socket.h"

namespace singa::comm {

using Bytes = std::span<const std::byte>;

/// Who takes part in a mesh, in an order that they agree on.
struct Roster {
  std::vector<Address> members;
  int rank = 0;  ///< This one's place among them.

  int size() const { return static_cast<int>(members.size()); }
};

/// Letters from one member of a mesh to one other, which arrive in order. They wait at the
/// receiver, so whoever posts must see to it that they are few.
class Mailbox {
 public:
  struct Letter {
    BlobLabel label;
    Bytes bytes;  ///< They last until the next Fetch.
  };

  /// Each has an order of its own.
  enum class Lane : uint8_t { kBridges, kUser };

  virtual ~Mailbox() = default;

  /// Copies a row-major tensor of at most Mesh::kMaxBytes, and does not wait.
  virtual void Post(int to, Lane lane, const BlobLabel& label, const Tensor& bytes) = 0;
  /// Throws PeerError, naming the member, if no letter comes in time.
  virtual Letter Fetch(int from, Lane lane, Deadline& deadline) = 0;
};

/// One member's end of a transport without collectives of its own. It offers a round in which every
/// member sends to every other. For one thread at a time.
class Mesh {
 public:
  /// What passes between this member and one other in a round. Either may be empty.
  struct Parcel {
    Bytes out;
    size_t expected = 0;  ///< How many bytes come in.
    Bytes in = {};        ///< They last until the next round, and may lie at any address.
  };

  /// No parcel is larger.
  static constexpr size_t kMaxBytes = size_t{1} << 20;

  /// The monitor must outlive this.
  Mesh(const FailureMonitor& monitor, Roster roster)
      : monitor_(monitor), roster_(std::move(roster)) {}
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;
  virtual ~Mesh() = default;

  const FailureMonitor& monitor() const { return monitor_; }
  const Roster& roster() const { return roster_; }

  /// Takes a parcel per member, and leaves this member's own alone. Throws PeerError, naming the
  /// member, if one does not come in time.
  virtual void Exchange(std::span<Parcel> parcels, Deadline& deadline) = 0;
  /// Null if it has none.
  virtual Mailbox* mailbox() { return nullptr; }

 protected:
  void WaitedFor(int member, Deadline& deadline) const {
    deadline.Endure(monitor_, [&] { return monitor_.NameOf(roster_.members[member]); });
  }

 private:
  const FailureMonitor& monitor_;
  const Roster roster_;
};

/// All the ends of a mesh between threads.
std::vector<std::unique_ptr<Mesh>> MakeThreadMesh(const FailureMonitor& monitor,
                                                  const std::vector<Address>& members);

/// One end of a mesh through the stubs. `socket` is this member's for that channel.
std::unique_ptr<Mesh> MakeSocketMesh(const FailureMonitor& monitor, Roster roster, Dealer socket,
                                     Channel channel);

}  // namespace singa::comm
