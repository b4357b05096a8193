#pragma once

// All that libsinga knows of libsinga_mpi.so, which is opened only under a launcher.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "singa/core/export.h"

namespace singa {

/// All the ranks of MPI_COMM_WORLD, on a communicator of their own. It has one collective call on
/// its way at a time, whose memory must last until Poll returns true or MPI is abandoned. Any call
/// throws std::runtime_error if MPI fails. For one thread, while others have their own.
class MpiLane {
 public:
  enum class Element : uint8_t { kFloat, kDouble, kBFloat16 };
  /// Each rank's `bytes`, where those of one start `stride` after those of the one before.
  struct Parts {
    std::byte* first;
    int bytes;
    size_t stride;
  };

  virtual ~MpiLane() = default;

  virtual void StartSum(const void* terms, void* sums, int count, Element element) = 0;
  /// Sends each rank its part, and lays what they send side by side in `received`.
  virtual void StartAllToAll(const Parts& sent, std::byte* received) = 0;
  virtual void StartAllGather(const Parts& in_place) = 0;
  /// With a negative `root`, every rank gets `all`.
  virtual void StartGather(const void* own, void* all, std::span<const int> sizes,
                           std::span<const int> offsets, int root) = 0;
  /// Lets MPI work, and returns whether the call is done.
  virtual bool Poll() = 0;

  /// Asks every rank for a heartbeat, which says how many calls it has started.
  virtual void AskForHeartbeats() = 0;
  /// Takes those that have come, and answers whoever has asked.
  virtual void Listen() = 0;
  /// The ranks that have sent none, or else those that have not started this lane's last call.
  virtual std::vector<int> LateRanks() const = 0;
  /// Gives up on MPI for good, as any further call could let it touch memory that is about to go.
  virtual void Abandon() noexcept = 0;
};

class MpiWorld {
 public:
  static constexpr int kLanes = 3;

  virtual ~MpiWorld() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual MpiLane& lane(int number) = 0;
  /// Says that every rank has come to the end of the job. Only then is MPI finalised when the
  /// process exits, as that waits for them all.
  virtual void Part() = 0;
};

struct MpiModule {
  /// A digest of this header. It is all that may be read of a foreign module.
  const char* interface;
  /// Whether it is built with Open MPI, and not with one of MPICH's family.
  bool open_mpi;
  /// Initialises MPI unless the host has. Every rank must call it.
  std::unique_ptr<MpiWorld> (*join)();
};

/// The module's one entry point.
extern "C" SINGA_API const MpiModule* SingaMpiModule();

}  // namespace singa
