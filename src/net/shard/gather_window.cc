#include "net/shard/gather_window.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "ops/kernels/elementwise.h"

namespace singa {

bool GatherWindow::NeedsSlotOf(int number) const {
  return std::ranges::any_of(needed_,
                             [&](int other) { return unit(other).slot == unit(number).slot; });
}

void GatherWindow::FindNeeded(const graph::Node& node) {
  needed_.clear();
  for (const graph::Edge& edge : node.inputs) {
    const graph::Value* value = edge.value;
    while (value->producer != nullptr &&
           value->producer->memory.output == ops::OpMemory::Output::kView)
      value = value->producer->inputs[0].value;
    const int number = value->shard_unit;
    if (number < 0 || std::ranges::count(needed_, number) > 0) continue;
    Require(!NeedsSlotOf(number),
            "it needs \"{}\" at once with a parameter that takes turns with it; raise "
            "cluster.bucket_kib, or use shard: kState",
            unit(number).params.front()->name());
    needed_.push_back(number);
  }
}

void GatherWindow::Before(const graph::Node& node, Pass pass) {
  if (transport_ == nullptr) return;
  FindNeeded(node);
  for (const int number : needed_) Fetch(number);
  if (std::ranges::any_of(needed_, [&](int number) { return SlotOf(number).arriving; })) Wait();
  if (pass == Pass::kBackward) OpenGrads();
  for (const int number : needed_) {
    const int next = pass == Pass::kForward ? number + 1 : number - 1;
    if (next >= 0 && next < std::ssize(shards_.units()) && !unit(number).pinned &&
        !unit(next).pinned && unit(next).trainable == unit(number).trainable && !NeedsSlotOf(next))
      Fetch(next);
  }
}

void GatherWindow::Fetch(int number) {
  Slot& slot = SlotOf(number);
  if (std::exchange(slot.values_of, number) == number) return;
  slot.arriving = true;
  transport_->StartAllGather(unit(number).own_values, unit(number).values);
}

void GatherWindow::SendGrads(Slot& slot) {
  if (slot.grads_of == kEmpty || std::exchange(slot.leaving, true)) return;
  transport_->StartReduceScatter(unit(slot.grads_of).grads);
}

/// A unit that is opened twice only travels twice, as its sums add up.
void GatherWindow::OpenGrads() {
  bool moved_on = false;
  for (const int number : needed_) {
    Slot& slot = SlotOf(number);
    if (!unit(number).trainable || (slot.grads_of == number && !slot.leaving)) continue;
    SendGrads(slot);
    if (slot.leaving) Wait();
    ops::Fill(unit(number).grads, 0);
    slot.grads_of = number;
    moved_on = moved_on || !unit(number).pinned;
  }
  for (Slot& slot : slots_) {
    if (moved_on && slot.grads_of != kEmpty && !unit(slot.grads_of).pinned &&
        !NeedsSlotOf(slot.grads_of))
      SendGrads(slot);
  }
}

void GatherWindow::Wait() {
  transport_->FinishSums();
  for (Slot& slot : slots_) {
    slot.arriving = false;
    if (!std::exchange(slot.leaving, false)) continue;
    const ParamShards::Unit& summed = unit(std::exchange(slot.grads_of, kEmpty));
    ops::Copy(shards_.OwnPartOf(summed.grads), {summed.own_grads, Write::kAdd});
  }
}

void GatherWindow::BeginStep() const {
  for (const ParamShards::Unit& each : shards_.units()) {
    if (each.trainable) ops::Fill(each.own_grads, 0);
  }
}

void GatherWindow::EndStep() {
  for (Slot& slot : slots_) SendGrads(slot);
  Wait();
  for (Slot& slot : slots_) {
    if (slot.values_of != kEmpty && unit(slot.values_of).trainable) slot.values_of = kEmpty;
  }
}

}  // namespace singa
