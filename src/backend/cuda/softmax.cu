// A block takes a row at a time. Sums over the rows go through one partial sum per block.

#include <cmath>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernel.cuh"
#include "backend/operands.h"

namespace singa::cuda {
namespace {

struct Scores {
  const float* values;
  int64_t rows, size;

  explicit Scores(const Tensor& x)
      : values(x.device_data()), rows(x.shape()[0]), size(x.shape()[1]) {}
  __device__ const float* operator[](int64_t row) const { return values + row * size; }

  Grid grid(const Queue& queue) const {
    return {static_cast<unsigned>(std::min(rows, MaxBlocks(queue))), GridFor(queue, size).threads};
  }
};

struct Gradient {
  float* values;
  bool adds;

  explicit Gradient(const Sink& sink) : values(sink.tensor.device_data()), adds(sink.adds()) {}
  __device__ void Put(int64_t at, float value) const {
    values[at] = adds ? values[at] + value : value;
  }
};

/// Writes the softmax of one row. The log of probability j is (x[j] - top) - log_sum.
struct SoftmaxRow {
  float top = -INFINITY;
  float log_sum;

  __device__ SoftmaxRow(const float* x, float* y, int64_t size) {
    // A NaN passes by the maximum, and then spoils the sum.
    for (const int64_t j : BlockRange(size)) top = std::fmax(top, x[j]);
    top = BlockReduce(top, [](float a, float b) { return std::fmax(a, b); });
    float sum = 0;
    for (const int64_t j : BlockRange(size)) sum += ops::Exp(x[j] - top);
    sum = BlockReduce(sum);
    for (const int64_t j : BlockRange(size)) y[j] = ops::Exp(x[j] - top) / sum;
    log_sum = std::log(sum);
  }
};

/// Leaves this block's share of a tally in `partials` [2, blocks].
__device__ void LeaveTally(double sum, double count, double* partials) {
  if (threadIdx.x != 0) return;
  partials[blockIdx.x] = sum;
  partials[gridDim.x + blockIdx.x] = count;
}

__global__ void SoftmaxRows(Scores x, float* y) {
  for (const int64_t row : RangeOfBlocks(x.rows)) {
    [[maybe_unused]] const SoftmaxRow done(x[row], y + row * x.size, x.size);
  }
}

__global__ void SoftmaxGradient(Scores y, Scores dy, Gradient dx) {
  for (const int64_t row : RangeOfBlocks(y.rows)) {
    float mean = 0;
    for (const int64_t j : BlockRange(y.size)) mean += y[row][j] * dy[row][j];
    mean = BlockReduce(mean);
    for (const int64_t j : BlockRange(y.size)) {
      dx.Put(row * y.size + j, y[row][j] * (dy[row][j] - mean));
    }
  }
}

struct Target {
  Classes classes;
  const float* weights;
  float sharp;   ///< The label's share.
  float spread;  ///< Every class's share.

  Target(const ops::CrossEntropySpec& spec, int64_t size)
      : classes{spec.targets.labels.device_data(), spec.targets.ignored, size},
        weights(spec.class_weights.device_data()),
        sharp(1 - spec.smoothing),
        spread(spec.smoothing / static_cast<float>(size)) {}
};

__global__ void CrossEntropyRows(Target target, Scores x, float* probabilities, double* partials) {
  double total = 0;
  double weight = 0;
  for (const int64_t row : RangeOfBlocks(x.rows)) {
    const SoftmaxRow softmax(x[row], probabilities + row * x.size, x.size);
    const int64_t label = target.classes[row];
    if (label < 0) continue;
    const auto loss = [&](int64_t j) {
      return target.weights[j] * (softmax.log_sum - (x[row][j] - softmax.top));
    };
    total += target.sharp * loss(label);
    weight += target.weights[label];
    if (target.spread == 0) continue;
    float all = 0;
    for (const int64_t j : BlockRange(x.size)) all += loss(j);
    total += target.spread * BlockReduce(all);
  }
  LeaveTally(total, weight, partials);
}

/// What the gradients of all rows have in common.
struct Normalizer {
  float factor, spread_mass;
};

/// One block.
__global__ void FindNormalizer(Target target, Classes step, int64_t labels, float scale,
                               Normalizer* result) {
  double total = 0;
  for (const int64_t row : BlockRange(labels)) {
    if (const int64_t label = step[row]; label >= 0) total += target.weights[label];
  }
  total = BlockReduce(total);
  float mass = 0;
  for (const int64_t j : BlockRange(step.count)) mass += target.spread * target.weights[j];
  mass = BlockReduce(mass);
  if (threadIdx.x == 0) *result = {total > 0 ? static_cast<float>(scale / total) : 0, mass};
}

__global__ void CrossEntropyGradient(Target target, Scores p, const Normalizer* shared,
                                     Gradient dx) {
  for (const int64_t row : RangeOfBlocks(p.rows)) {
    const int64_t label = target.classes[row];
    // For a target t that sums to `mass`, the gradient is mass * p - t.
    const float peak = label < 0 ? 0 : target.sharp * target.weights[label];
    const float mass = peak + shared->spread_mass;
    for (const int64_t j : BlockRange(p.size)) {
      const float t = target.spread * target.weights[j] + (j == label ? peak : 0);
      dx.Put(row * p.size + j, label < 0 ? 0 : shared->factor * (mass * p[row][j] - t));
    }
  }
}

__global__ void CountTopK(Classes classes, Scores x, int64_t k, double* partials) {
  int right = 0;
  int counted = 0;
  for (const int64_t row : RangeOfBlocks(x.rows)) {
    const int64_t label = classes[row];
    if (label < 0) continue;
    const float own = x[row][label];
    int ahead = 0;
    for (const int64_t j : BlockRange(x.size)) {
      // Written so that a NaN counts as ahead of the label.
      const bool behind = j < label ? x[row][j] <= own : x[row][j] < own;
      ahead += static_cast<int>(j != label && !behind);
    }
    right += static_cast<int>(BlockReduce(ahead) < k);
    ++counted;
  }
  LeaveTally(right, counted, partials);
}

}  // namespace

void CudaBackend::Softmax(const Tensor& x, const Tensor& y) {
  const Scores scores(x);
  Launch(queue(), SoftmaxRows, scores.grid(queue()), scores, y.device_data());
}

void CudaBackend::SoftmaxBackward(const Tensor& y, const Tensor& dy, const Sink& dx) {
  const Scores p(y);
  Launch(queue(), SoftmaxGradient, p.grid(queue()), p, Scores(dy), Gradient(dx));
}

void CudaBackend::CrossEntropy(const ops::CrossEntropySpec& spec, const Tensor& scores,
                               const Tensor& probabilities, const Tensor& /*row_losses*/,
                               const Tensor& tally) {
  const Scores x(scores);
  const Grid grid = x.grid(queue());
  const Queue::Turn turn(queue());
  Launch(queue(), CrossEntropyRows, grid, Target(spec, x.size), x, probabilities.device_data(),
         partials());
  SumPartials(queue(), partials(), 2, grid.blocks.x, tally.device_data());
}

void CudaBackend::CrossEntropyBackward(const ops::CrossEntropySpec& spec,
                                       const Tensor& probabilities, const Tensor& step_labels,
                                       float scale, const Sink& dscores) {
  const Scores p(probabilities);
  const Target target(spec, p.size);
  auto* const shared = static_cast<Normalizer*>(context_.scratch.get());
  const Grid one_block{1, GridFor(queue(), std::max(step_labels.size(), p.size)).threads};
  const Queue::Turn turn(queue());
  Launch(queue(), FindNormalizer, one_block, target,
         Classes{step_labels.device_data(), spec.targets.ignored, p.size}, step_labels.size(),
         scale, shared);
  Launch(queue(), CrossEntropyGradient, p.grid(queue()), target, p, shared, Gradient(dscores));
}

void CudaBackend::TopKAccuracy(const ops::Targets& targets, const Tensor& scores, int64_t k,
                               const Tensor& tally) {
  const Scores x(scores);
  const Grid grid = x.grid(queue());
  const Queue::Turn turn(queue());
  Launch(queue(), CountTopK, grid, Classes{targets.labels.device_data(), targets.ignored, x.size},
         x, k, partials());
  SumPartials(queue(), partials(), 2, grid.blocks.x, tally.device_data());
}

}  // namespace singa::cuda
