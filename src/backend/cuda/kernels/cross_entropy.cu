// The loss and the accuracy of class scores, in one pass over them, and the gradient in another.
// Sums over the rows go through one partial sum per block.

#include <cmath>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels/scores.cuh"
#include "backend/operands.h"

namespace singa::cuda {
namespace {

/// Where the label comes in a pack that starts at class j: below 0 if before it, and N if after it.
template <int N>
__device__ int PlaceInPack(int64_t label, int64_t j) {
  return static_cast<int>(std::clamp<int64_t>(label - j, -1, N));
}

/// Counts the classes that are ahead of a row's label. A NaN is, and so is a later class that ties.
struct Rank {
  int64_t label;
  float own;
  int count = 0;  ///< It includes the label, which ties with itself.

  template <typename T, int N>
  __device__ void Add(int64_t j, const Pack<T, N>& scores) {
    const int place = PlaceInPack<N>(label, j);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const bool behind = scores[i] < own || (i < place && scores[i] == own);
      count += static_cast<int>(!behind);
    }
  }
  /// Every thread of the block calls this.
  __device__ bool IsWithin(int64_t k) const { return BlockReduce(count) <= k; }
};

/// A block's share of a tally.
struct Tally {
  double sum = 0;
  double count = 0;

  __device__ void Add(double term, double weight) {
    sum += term;
    count += weight;
  }
  /// `partials` is [tallies, 2, blocks].
  __device__ void Leave(int tally, double* partials) const {
    if (threadIdx.x != 0) return;
    partials[2 * tally * gridDim.x + blockIdx.x] = sum;
    partials[(2 * tally + 1) * gridDim.x + blockIdx.x] = count;
  }
};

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

/// A row that is left out gets no normalizer, as its gradient needs none.
template <typename T>
__global__ void CrossEntropyRows(Target target, Scores<T> x, int64_t k, float* normalizers,
                                 float* losses, double* partials) {
  Tally loss;
  Tally accuracy;
  for (const int64_t row : RangeOfBlocks(x.rows)) {
    const int64_t label = target.classes[row];
    if (label < 0) {
      if (threadIdx.x == 0) losses[row] = 0;
      continue;
    }
    Normalizer normalizer;
    Rank rank{label, x.At(row, label)};
    x.ForEachPack(row, [&](int64_t j, const auto& scores) {
      normalizer.Add(scores);
      rank.Add(j, scores);
    });
    normalizer.Reduce();
    if (threadIdx.x == 0) {
      normalizers[2 * row] = normalizer.top;
      normalizers[2 * row + 1] = normalizer.sum;
    }
    accuracy.Add(rank.IsWithin(k) ? 1 : 0, 1);
    const float log_sum = std::log(normalizer.sum);
    const auto loss_of = [&](int64_t j) {
      return target.weights[j] * (log_sum - (x.At(row, j) - normalizer.top));
    };
    float row_loss = target.sharp * loss_of(label);
    if (target.spread != 0) {
      float all = 0;
      for (const int64_t j : BlockRange(x.size)) all += loss_of(j);
      row_loss += target.spread * BlockReduce(all);
    }
    loss.Add(row_loss, target.weights[label]);
    if (threadIdx.x == 0) losses[row] = row_loss;
  }
  loss.Leave(0, partials);
  accuracy.Leave(1, partials);
}

/// What the gradients of all rows have in common.
struct GradientScale {
  float factor, spread_mass;
};

struct StepLabels {
  Classes classes;
  int64_t count;
  float scale;

  /// Every thread of a block calls this.
  __device__ GradientScale Reduce(const Target& target) const {
    double total = 0;
    for (const int64_t row : BlockRange(count)) {
      if (const int64_t label = classes[row]; label >= 0) total += target.weights[label];
    }
    total = BlockReduce(total);
    float mass = 0;
    for (const int64_t j : BlockRange(target.spread != 0 ? classes.count : 0)) {
      mass += target.spread * target.weights[j];
    }
    return {total > 0 ? static_cast<float>(scale / total) : 0, BlockReduce(mass)};
  }
};

/// One block.
__global__ void FindGradientScale(Target target, StepLabels step, GradientScale* result) {
  const GradientScale scale = step.Reduce(target);
  if (threadIdx.x == 0) *result = scale;
}

/// Without `found`, each block finds the scale itself.
template <typename T>
__global__ void CrossEntropyGradient(Target target, Scores<T> x, const float* normalizers,
                                     StepLabels step, const GradientScale* found, Reals dx) {
  const GradientScale scale = found != nullptr ? *found : step.Reduce(target);
  for (const int64_t row : RangeOfBlocks(x.rows)) {
    const int64_t label = target.classes[row];
    if (label < 0) {
      for (const int64_t j : BlockRange(x.size)) dx.Put(row * x.pitch + j, 0);
      continue;
    }
    // For a target t that sums to m, the gradient is m p - t.
    const float peak = target.sharp * target.weights[label];
    const float top = normalizers[2 * row];
    const float share = (peak + scale.spread_mass) / normalizers[2 * row + 1];
    x.ForEachPack(row, [&]<int N>(int64_t j, const Pack<T, N>& scores) {
      const int place = PlaceInPack<N>(label, j);
      Pack<float, N> spread{};
      if (target.spread != 0) {
        spread = Pack<float, N>::Of([&](int i) { return target.spread * target.weights[j + i]; });
      }
      dx.Put<N>(row * x.pitch + j, [&](int i) {
        const float t = spread[i] + (i == place ? peak : 0);
        return scale.factor * (share * ops::QuickExp(scores[i] - top) - t);
      });
    });
  }
}

template <typename T>
__global__ void CountTopK(Classes classes, Scores<T> x, int64_t k, double* partials) {
  Tally accuracy;
  for (const int64_t row : RangeOfBlocks(x.rows)) {
    const int64_t label = classes[row];
    if (label < 0) continue;
    Rank rank{label, x.At(row, label)};
    x.ForEachPack(row, [&](int64_t j, const auto& scores) { rank.Add(j, scores); });
    accuracy.Add(rank.IsWithin(k) ? 1 : 0, 1);
  }
  accuracy.Leave(0, partials);
}

}  // namespace

void CudaBackend::CrossEntropy(const ops::CrossEntropySpec& spec, const Tensor& scores,
                               const ops::CrossEntropyResults& results) {
  WithElementType(scores.dtype(), [&]<typename T>() {
    const Scores<T> x(scores);
    const Grid grid = x.grid(queue());
    const Queue::Turn turn(queue());
    Launch(queue(), CrossEntropyRows<T>, grid, Target(spec, x.size), x, results.top_k,
           results.normalizers.device_data(), results.row_losses.device_data(), partials());
    SumPartials(queue(), partials(), grid.blocks.x, results.loss, results.accuracy);
  });
}

void CudaBackend::CrossEntropyBackward(const ops::CrossEntropySpec& spec, const Tensor& scores,
                                       const Tensor& normalizers, const Tensor& step_labels,
                                       float scale, const Sink& dscores) {
  // Up to here, every block repeats the sums, which saves a launch. The limit is not tuned.
  constexpr int64_t kFewTerms = 256;
  const int64_t classes = scores.shape()[1];
  const Target target(spec, classes);
  const StepLabels step{
      {step_labels.device_data(), spec.targets.ignored, classes}, step_labels.size(), scale};
  const Queue::Turn turn(queue());
  GradientScale* found = nullptr;
  if (std::max(step.count, target.spread != 0 ? classes : 0) > kFewTerms) {
    found = static_cast<GradientScale*>(context_.scratch.get());
    Launch(queue(), FindGradientScale, {1, kBlockThreads}, target, step, found);
  }
  WithElementType(scores.dtype(), [&]<typename T>() {
    const Scores<T> x(scores, dscores.tensor);
    Launch(queue(), CrossEntropyGradient<T>, x.grid(queue()), target, x, normalizers.device_data(),
           step, found, Reals(dscores));
  });
}

void CudaBackend::TopKAccuracy(const ops::Targets& targets, const Tensor& scores, int64_t k,
                               const Tensor& tally) {
  WithElementType(scores.dtype(), [&]<typename T>() {
    const Scores<T> x(scores);
    const Grid grid = x.grid(queue());
    const Queue::Turn turn(queue());
    Launch(queue(), CountTopK<T>, grid,
           Classes{targets.labels.device_data(), targets.ignored, x.size}, x, k, partials());
    SumPartials(queue(), partials(), grid.blocks.x, tally);
  });
}

}  // namespace singa::cuda
