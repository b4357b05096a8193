#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "train/exchange/gradient_codec.h"
#include "train/exchange/served_slice.h"
#include "train/exchange/server_setup.h"

namespace singa {

/// A server's slices, and when it updates them and answers. It never waits: a request that cannot
/// be answered yet is parked. For one thread.
class Shard {
 public:
  Shard(const Address& server, const ServerSetup& setup, std::function<void(Msg)> send);

  bool empty() const { return entries_.empty(); }
  /// Those of the groups that it serves.
  std::vector<Address> Workers() const;
  /// The workers whose turn it is, for some slice, or else the servers that owe it a norm.
  std::vector<Address> Awaited() const;

  /// Acts on a message about a slice or a norm. False, with nothing changed, if it is malformed.
  bool Handle(Msg msg);

 private:
  /// What one worker group wants of one slice.
  struct Request {
    enum class Stage : uint8_t { kArriving, kClipping, kWaiting, kMeeting };

    Stage stage = Stage::kArriving;
    std::vector<std::optional<Msg>> parts;  ///< From each worker that holds the slice.
    int64_t step = 0;                       ///< The group's next, as far as this slice knows.
    Tensor gradient;
  };

  struct Entry {
    int number = 0;
    ParamSlice place;
    ServedSlice slice;
    std::vector<Request> requests = {};  ///< From each group.
    bool loaded = false;
    std::vector<Msg> early = {};  ///< What came before kPut.
    int unshared_updates = 0;     ///< For a copy.
    bool merging = false;         ///< For a copy: the master owes it an answer.
    int last_changes = 0;         ///< For a master.

    /// Which of a request's parts is that holder's.
    size_t PartOf(int worker) const { return worker - place.first_holder(); }
  };

  /// The squared norm of one group's gradient, as it comes together.
  struct Norm {
    size_t slices = 0;                         ///< How many here have their gradient.
    std::vector<std::optional<double>> parts;  ///< From each server.
  };

  bool Serves(const Address& worker) const;
  bool IsWellFormed(const Entry& entry, const Msg& msg) const;
  Address MasterOf(const Entry& entry) const;
  void Dispatch(Entry& entry, Msg msg);
  void TakeRequest(Entry& entry, Msg msg);
  void AddUpGradient(Request& request) const;
  void ShareNorm(int group);
  bool TakeNorm(const Msg& msg);
  void Update(Entry& entry, Request& request, double squared_norm);
  void SendChange(Entry& entry, Say what);
  void SendValue(const Entry& entry, const Address& to, Say what);
  void AnswerWaiting(Entry& entry);
  void TryToMeet(Entry& entry);
  void Answer(Entry& entry, Request& request);

  const Address self_;
  const ClusterProto& cluster_;
  const Topology& topology_;
  const comm::Faults& faults_;
  const UpdateRecipe recipe_;
  const GradientCodec codec_;
  const std::function<void(Msg)> send_;
  std::vector<int> groups_;  // The consecutive ones that it serves.
  std::vector<Entry> entries_;
  std::vector<Norm> norms_;  // For each of those groups, with clip_norm.
};

}  // namespace singa
