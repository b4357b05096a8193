#pragma once

#include <vector>

#include "graph/executor.h"
#include "net/shard/param_shards.h"
#include "ops/runtime/reducer.h"

namespace singa {

/// With kAll, brings each unit into its slot for the nodes that need it, while the unit after it is
/// already on its way. A unit's gradients leave when the backward pass moves on, and add up in the
/// workers' own parts. All the workers must run the same nodes in the same order.
class GatherWindow final : public graph::NodeHook {
 public:
  explicit GatherWindow(const ParamShards& shards) : shards_(shards), slots_(shards.slots()) {}

  /// While it has no transport, the slots keep what they hold.
  void set_transport(ops::ShardTransport* transport) { transport_ = transport; }

  void Before(const graph::Node& node, Pass pass) override;

  /// Clears this worker's parts of the gradients.
  void BeginStep() const;
  /// Completes them, and forgets the trainable values in the slots, which are about to change.
  void EndStep();
  /// Waits for what is on its way, as a unit that an evaluation has had no use for.
  void Wait();

 private:
  static constexpr int kEmpty = -1;

  struct Slot {
    int values_of = kEmpty;
    int grads_of = kEmpty;
    bool arriving = false;  ///< Its values.
    bool leaving = false;   ///< Its gradients.
  };

  const ParamShards::Unit& unit(int number) const { return shards_.units()[number]; }
  Slot& SlotOf(int number) { return slots_[unit(number).slot]; }
  bool NeedsSlotOf(int number) const;
  void FindNeeded(const graph::Node& node);
  void Fetch(int number);
  void SendGrads(Slot& slot);
  void OpenGrads();

  const ParamShards& shards_;
  ops::ShardTransport* transport_ = nullptr;
  std::vector<Slot> slots_;
  std::vector<int> needed_;  // The units of the node at hand.
};

}  // namespace singa
