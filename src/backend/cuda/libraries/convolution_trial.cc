#include "backend/cuda/libraries/convolution_trial.h"

#include <vector>

#include "core/bfloat16.h"
#include "singa/core/error.h"

namespace singa::cuda {
namespace {

void CheckTrial(cudaError_t status) { Check(status, "trying a convolution"); }

}  // namespace

ConvolutionTrial::ConvolutionTrial(const Context& context, const ConvolutionProblem& problem)
    : queue_(*context.queue), problem_(problem) {
  for (size_t i = 0; i < blocks_.size(); ++i) {
    blocks_[i] = Block(context.pool, problem.bytes(i));
    addresses_[i] = blocks_[i].get();
  }
}

void ConvolutionTrial::Fill(size_t tensor, int byte, size_t bytes) const {
  CheckTrial(cudaMemsetAsync(addresses_[tensor], byte, bytes, Queue::Turn(queue_).stream()));
}

bool ConvolutionTrial::Adds(const Run& run) const {
  // One image is enough. Its gradient is 0, and is added to NaN.
  const auto image_bytes = [&](size_t tensor) {
    return problem_.bytes(tensor) / problem_.dims[0][0];
  };
  Fill(0, 0xFF, image_bytes(0));
  Fill(1, 0, problem_.bytes(1));
  Fill(2, 0, image_bytes(2));
  run(addresses_);
  std::vector<uint16_t> halves(image_bytes(0) / sizeof(uint16_t));
  CheckTrial(cudaMemcpyAsync(halves.data(), addresses_[0], image_bytes(0), cudaMemcpyDeviceToHost,
                             Queue::Turn(queue_).stream()));
  queue_.Synchronize();
  // The upper half of a float is a bfloat16.
  const size_t step = SizeOf(problem_.dtype) / sizeof(uint16_t);
  for (size_t i = step - 1; i < halves.size(); i += step) {
    if (!std::isnan(FromBFloat16(halves[i]))) return false;
  }
  return true;
}

ConvolutionTrial::Cost ConvolutionTrial::Time(const Run& run) const {
  const auto repeat = [&] {
    for (int i = 0; i < 3; ++i) run(addresses_);
  };
  const Queue::Turn turn(queue_);
  for (size_t i = 0; i < blocks_.size(); ++i) Fill(i, 0, problem_.bytes(i));
  run(addresses_);  // The first run loads the kernel.

  // A small kernel is over before the host has queued the next, so only a replay shows its time.
  Graph graph;
  try {
    graph = queue_.Record(repeat);
    queue_.Replay(graph);
  } catch (const Error&) {
    graph = nullptr;
  }
  const Event start = MakeEvent(true);
  const Event end = MakeEvent(true);
  CheckTrial(cudaEventRecord(start.get(), turn.stream()));
  if (graph) {
    queue_.Replay(graph);
  } else {
    repeat();
  }
  CheckTrial(cudaEventRecord(end.get(), turn.stream()));
  CheckTrial(cudaEventSynchronize(end.get()));
  Cost cost{.unrecordable = graph == nullptr};
  CheckTrial(cudaEventElapsedTime(&cost.milliseconds, start.get(), end.get()));
  return cost;
}

}  // namespace singa::cuda
