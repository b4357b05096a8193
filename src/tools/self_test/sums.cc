// Checks of the sums between workers, as far as one GPU can show them: in a group of one, NCCL
// starts and ends, and a sum changes nothing.

#include <memory>

#include "ops/kernels/elementwise.h"
#include "ops/kernels/normalization.h"
#include "ops/runtime/queue.h"
#include "tools/self_test/catalog.h"

namespace singa::self_test {
namespace {

/// Null for the reference, which does without.
std::unique_ptr<ops::DeviceReducer> JoinAlone(Trial& trial) {
  constexpr double kSeconds = 60;
  ops::Interconnect* const interconnect = ops::Interconnect::Of(*trial.device());
  if (interconnect == nullptr) return nullptr;
  trial.Begin("joining a group, which only jobs on several GPUs need");
  return interconnect->Join(interconnect->NewGroup(), 0, 1, kSeconds, {});
}

/// Runs `work` three times, and on a GPU replays it for the last two.
void Repeat(Trial& trial, const std::function<void()>& work) {
  Device& device = *trial.device();
  work();
  const auto recorded = device.asynchronous() ? ops::RecordedWork::Make(device, work) : nullptr;
  for (int round = 0; round < 2; ++round) recorded ? recorded->Replay() : work();
}

void SumBuckets(Trial& trial) {
  const auto reducer = JoinAlone(trial);
  trial.Begin("summing");
  const Tensor x = trial.Input("x", {3001});
  const Sink bucket = trial.Output("the bucket", x.shape());
  const Sink total = trial.Output("the total", x.shape(), Write::kAdd, {.wide = true});
  Repeat(trial, [&] {
    ops::Copy(x, bucket);
    if (reducer) {
      reducer->Sum(total.tensor);
      reducer->StartSum(bucket.tensor);
      reducer->StartReduceScatter(bucket.tensor);
      reducer->StartAllGather(bucket.tensor, bucket.tensor);
      reducer->FinishSums();
    }
    ops::Copy(bucket.tensor, total);
  });
  trial.Keep("the total", total.tensor);
  if (reducer) reducer->Check();
}

void NormalizeShare(Trial& trial) {
  const auto reducer = JoinAlone(trial);
  trial.Begin("normalising");
  const Shape shape{5, 24, 7, 3};
  const Shape line{shape[1]};
  const Form images{Layout::kChannelsLast};
  const Form wide{.wide = true};
  const Tensor x = trial.Input("x", shape, images, {2, 4});
  const Tensor dy = trial.Input("dy", shape, images);
  const Tensor y = trial.Output("y", shape, Write::kOverwrite, images).tensor;
  const Sink dx = trial.Output("dx", shape, Write::kOverwrite, images);
  const Sink dweight = trial.Output("dweight", line, Write::kAdd, wide);
  const ops::BatchNormParams params{
      trial.Input("weight", line, wide), trial.Input("bias", line, wide),
      trial.Input("mean", line, wide), trial.Input("variance", line, wide, {1, 2})};
  const auto plan = ops::BatchNormPlan::Make(
      *trial.device(),
      {.input = shape, .dtype = x.dtype(), .reducer = reducer.get(), .group_samples = shape[0]});
  const auto bytes = [&](size_t size) {
    return Tensor::Empty({static_cast<int64_t>(size)}, trial.device(), DType::kUInt8);
  };
  const Workspace workspace{bytes(plan->scratch_bytes()), bytes(plan->saved_bytes())};
  Repeat(trial, [&] {
    plan->Forward(true, x, {}, params, y, workspace);
    plan->Backward(true, x, y, dy, dx, dweight, {}, workspace);
  });
  trial.Keep("y", y);
  trial.Keep("dx", dx.tensor);
  trial.Keep("dweight", dweight.tensor);
  trial.Keep("the running mean", params.running_mean);
  trial.Keep("the running variance", params.running_variance);
}

}  // namespace

void AddSumChecks(Catalog& catalog) {
  if (!catalog.gpu()) return;
  catalog.AgainstCpu("NCCL, sums of one worker", Precisions::kStorage, Rounding, SumBuckets);
  catalog.AgainstCpu("NCCL, shared batch norm", Precisions::kStorage, Rounding, NormalizeShare);
}

}  // namespace singa::self_test
