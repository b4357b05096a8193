#include "train/step_runner.h"

#include <cstring>
#include <utility>

#include "core/check.h"
#include "net/node.h"
#include "ops/elementwise.h"
#include "singa/ops/ops.h"

namespace singa {

StepRunner::StepRunner(NeuralNet& net, ParamExchange& exchange, bool replay,
                       NoticeCallback on_notice)
    : net_(net),
      exchange_(exchange),
      may_record_(replay && net.options().device->asynchronous()),
      on_notice_(std::move(on_notice)),
      halt_(Full({1}, 0, net.options().device)),
      halt_reader_(*net.options().device, halt_.bytes(),
                   [this](std::span<const std::byte> bytes, const BatchPosition& position) {
                     float halt = 0;
                     std::memcpy(&halt, bytes.data(), sizeof(halt));
                     if (halt != 0 && !halted_at_) halted_at_ = position;
                   }) {}

void StepRunner::Run(BatchPosition position, Performance& performance, const Passes& passes) {
  const int64_t batches = net_.options().micro_batches;
  exchange_.BeginStep(position.step);
  for (position.micro_batch = 0; position.micro_batch < batches; ++position.micro_batch) {
    const bool first = position.micro_batch == 0;
    const bool last = position.micro_batch + 1 == batches;
    const auto work = [&] {
      passes(last);
      WatchLosses();
      if (last) exchange_.ApplyUpdates(halt_);
    };
    net_.LoadBatch(position);
    Queue(variants_[(first ? 2 : 0) + (last ? 1 : 0)], std::cref(work));
    performance.Update(net_);
    halt_reader_.Send(halt_, position);
    if (halted_at_) RequireFiniteLoss();
  }
  exchange_.FinishStep(position.step);
}

void StepRunner::Queue(Variant& variant, const std::function<void()>& work) {
  if (may_record_ && variant.warm && !variant.recorded) variant.recorded = Record(work);
  variant.warm = true;
  replaying_ = variant.recorded != nullptr;
  if (replaying_) {
    variant.recorded->Replay();
  } else {
    work();
  }
}

std::unique_ptr<ops::RecordedWork> StepRunner::Record(const std::function<void()>& work) {
  try {
    for (const Layer* layer : net_.layers()) {
      Require(layer->node().replayable, "layer \"{}\" is a {}, which is not marked replayable",
              layer->name(), layer->type());
    }
    return ops::RecordedWork::Make(*net_.options().device, work);
  } catch (const Error& error) {
    may_record_ = false;
    on_notice_(fmt::format("steps are queued kernel by kernel, which is slower than a replay: {}",
                           error.what()));
    return nullptr;
  }
}

void StepRunner::WatchLosses() const {
  for (size_t i = 0; i < net_.metrics().size(); ++i) {
    if (!net_.metrics()[i].IsObjective()) continue;
    const auto row = static_cast<int64_t>(i);
    const Tensor sum = net_.tallies().Slice(0, 2 * row, 2 * row + 1);
    // x - x is 0 for a finite x, and otherwise NaN, which then stays.
    ops::Binary(ops::ScaledDifference{}, sum, sum, {halt_, Write::kAdd});
  }
}

void StepRunner::RequireFiniteLoss() {
  halt_reader_.Settle();
  const std::optional<BatchPosition> position = std::exchange(halted_at_, std::nullopt);
  if (!position) return;
  ops::Fill(halt_, 0);
  net_.LoadBatch(*position);
  const Layer* culprit = net_.FindNonFinite(true);
  Fail<Error>(
      "step {}: the loss is not finite{}; lower the learning rate, or set updater.clip_norm",
      position->step,
      culprit == nullptr ? "" : fmt::format(", first in layer \"{}\"", culprit->name()));
}

}  // namespace singa
