#include "train/step_runner.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "comm/worker_group.h"
#include "core/check.h"
#include "net/input/input_layer.h"
#include "net/layer_passes.h"
#include "net/layer_state.h"
#include "net/net_setup.h"
#include "net/param_store.h"
#include "net/tallies.h"
#include "ops/kernels/elementwise.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

/// Each recording takes some megabytes, and this many serve all but the rarest buckets.
constexpr int kMostRecordings = 64;

/// A recording freezes a batch's shapes. All the workers of a group have the same bucket.
ops::Packing::Bucket BucketOf(const NeuralNet& net) {
  const auto* const input = dynamic_cast<const InputLayer*>(net.layers().front());
  return input != nullptr && input->packed() != nullptr ? input->packed()->packing().bucket
                                                        : ops::Packing::Bucket();
}

}  // namespace

StepRunner::StepRunner(NeuralNet& net, ParamExchange& exchange, Pipeline* pipeline, Replay replay,
                       NoticeCallback on_notice)
    : net_(net),
      exchange_(exchange),
      pipeline_(pipeline),
      replay_(replay),
      may_record_(replay != Replay::kNever && net.options().device->asynchronous()),
      warm_runs_(HasOpaqueLayers(net) ? 3 : 1),
      on_notice_(std::move(on_notice)),
      halt_(Full({1}, 0, net.options().device)),
      halt_reader_(*net.options().device, halt_.bytes(),
                   [this](std::span<const std::byte> bytes, const BatchPosition& position) {
                     float halt = 0;
                     std::memcpy(&halt, bytes.data(), sizeof(halt));
                     if (halt != 0 && !halted_at_) halted_at_ = position;
                   }) {}

void StepRunner::Run(BatchPosition position, Performance& performance, const Passes& passes) {
  exchange_.BeginStep(position.step);
  pipeline_ != nullptr ? RunPart(position, performance, passes)
                       : RunWhole(position, performance, passes);
  exchange_.FinishStep(position.step);
}

/// The workers meet only once, at the end, so that none holds up another's micro-batches.
void StepRunner::RunPart(BatchPosition position, Performance& performance, const Passes& passes) {
  Require(exchange_.group() != nullptr, "a part of a net cannot run without the other workers");
  pipeline_->Run(position, passes);
  const Tensor& tallies = pipeline_->tallies();
  exchange_.group()->Sum(tallies);
  for (position.micro_batch = 0; position.micro_batch < tallies.shape()[0];
       ++position.micro_batch) {
    ops::Copy(tallies.Select(0, position.micro_batch), {net_.tallies().tensor()});
    WatchLosses();
    performance.Update(net_);
    halt_reader_.Send(halt_, position);
  }
  exchange_.ApplyUpdates(halt_);
  RequireFiniteLoss();
}

void StepRunner::RunWhole(BatchPosition position, Performance& performance, const Passes& passes) {
  const int64_t batches = net_.options().micro_batches;
  for (position.micro_batch = 0; position.micro_batch < batches; ++position.micro_batch) {
    const bool first = position.micro_batch == 0;
    const bool last = position.micro_batch + 1 == batches;
    const auto work = [&] {
      if (passes.forward) passes.forward(net_);
      passes.backward(net_, last);
      // Every worker then reports, and halts, as one with the whole batch would.
      if (exchange_.group() != nullptr) exchange_.group()->Sum(net_.tallies().tensor());
      WatchLosses();
      if (last) exchange_.ApplyUpdates(halt_);
    };
    net_.LoadBatch(position);
    if (may_record_) {
      Queue(variants_[{first, last, BucketOf(net_)}], position.step, std::cref(work));
    } else {
      replaying_ = false;
      work();
    }
    performance.Update(net_);
    halt_reader_.Send(halt_, position);
    // A GPU that exchanges through the host may have a CPU beside it, which would know at once.
    if (halted_at_ || !exchange_.recordable()) RequireFiniteLoss();
  }
}

void StepRunner::Queue(Variant& variant, int64_t step, const std::function<void()>& work) {
  net_.setup().params->RefreshRoundedWeights();
  if (variant.runs >= warm_runs_ && !variant.recorded && recordings_ < kMostRecordings) {
    ++recordings_;
    variant.recorded = Record(work);
    // NCCL needs all the workers to replay, or none.
    std::array<float, 1> failures = {variant.recorded ? 0.0F : 1.0F};
    if (exchange_.group() != nullptr && exchange_.recordable())
      exchange_.group()->layers().Sum(failures);
    if (failures[0] > 0) {
      variant.recorded.reset();
      may_record_ = false;
      exchange_.BeginStep(step);
    }
  }
  if (variant.runs >= warm_runs_ && !variant.recorded && recordings_ == kMostRecordings) {
    ++recordings_;
    on_notice_(fmt::format(
        "batches come in more than {} shapes, and the rarer ones are queued kernel by kernel",
        kMostRecordings));
  }
  variant.runs = std::min(variant.runs + 1, warm_runs_);
  replaying_ = variant.recorded != nullptr;
  if (replaying_) {
    variant.recorded->Replay();
  } else {
    work();
  }
}

std::unique_ptr<ops::RecordedWork> StepRunner::Record(const std::function<void()>& work) {
  try {
    Require(exchange_.recordable(), "the gradients travel through the host");
    Require(replay_ == Replay::kAlways || exchange_.group() == nullptr ||
                !exchange_.group()->gpus_share_a_process(),
            "replays on several GPUs of one process can deadlock, so give each GPU a process");
    for (const Layer* layer : net_.layers()) {
      const auto replayable = [](const auto& node) { return node->op->traits().replayable; };
      Require(std::ranges::all_of(layer->state().subgraph->nodes, replayable),
              "layer \"{}\" is a {}, which is not marked replayable", layer->name(), layer->type());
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
  for (size_t i = 0; i < net_.tallies().metrics().size(); ++i) {
    if (!net_.tallies().metrics()[i].IsObjective()) continue;
    const auto row = static_cast<int64_t>(i);
    const Tensor sum = net_.tallies().tensor().Slice(0, 2 * row, 2 * row + 1);
    // x - x is 0 for a finite x, and otherwise NaN, which then stays.
    ops::Binary(ops::ScaledDifference{}, sum, sum, {halt_, Write::kAdd});
  }
}

const Layer* StepRunner::FindCulprit() {
  const Layer* const own = FindNonFiniteLayer(net_, true);
  if (exchange_.group() == nullptr) return own;
  // The workers of a partitioned net have different layers, so names travel.
  const std::vector<std::string> names =
      exchange_.group()->layers().Share(own != nullptr ? own->name() : "");
  const std::span<Layer* const> layers = WholeLayersOf(net_);
  const auto first = std::ranges::find_first_of(layers, names, {}, &Layer::name);
  return first == layers.end() ? nullptr : *first;
}

void StepRunner::RequireFiniteLoss() {
  halt_reader_.Settle();
  if (exchange_.group() != nullptr) exchange_.group()->RequireSound();
  const std::optional<BatchPosition> position = std::exchange(halted_at_, std::nullopt);
  if (!position) return;
  ops::Fill(halt_, 0);
  net_.LoadBatch(*position);
  const Layer* culprit = FindCulprit();
  Fail<Error>(
      "step {}: the loss is not finite{}; lower the learning rate, or set updater.clip_norm",
      position->step,
      culprit == nullptr ? "" : fmt::format(", first in layer \"{}\"", culprit->name()));
}

}  // namespace singa
