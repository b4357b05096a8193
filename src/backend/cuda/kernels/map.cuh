#pragma once

// The kernels that apply a formula of two operands to tensors of any strides.

#include <algorithm>
#include <bit>

#include "backend/cuda/kernels/elements.cuh"
#include "backend/cuda/kernels/kernel.cuh"
#include "backend/loop_nest.h"

namespace singa::cuda {

/// The offsets, in each tensor, of the nest's `index`-th position.
__device__ inline Axis Locate(const LoopNest& nest, int64_t index) {
  Axis offset;
#pragma unroll
  for (size_t i = 0; i < Shape::kMaxRank; ++i) {
    const Axis& axis = nest.axes[i];
    const bool outermost = i + 1 >= nest.rank;
    const int64_t rest = outermost ? 0 : index / axis.size;
    const int64_t position = index - rest * axis.size;
    offset.y += position * axis.y;
    offset.a += position * axis.a;
    offset.b += position * axis.b;
    if (outermost) break;
    index = rest;
  }
  return offset;
}

struct MapOperands {
  Reals y, a, b;
};

template <int N, typename Formula>
__global__ void MapPacks(Formula formula, LoopNest nest, int64_t packs, MapOperands at) {
  for (const int64_t pack : GridRange(packs)) {
    const Axis offset = Locate(nest, pack * N);
    const auto a = at.a.Load<N>(offset.a);
    const auto b = at.b.Load<N>(offset.b);
    at.y.Put<N>(offset.y, [&](int i) { return formula(a[i], b[i]); });
  }
}

/// y = formula(a, b), for a sink that collects no sums. A formula of fewer operands is given one of
/// its tensors twice.
template <typename Formula>
void Map(Queue& queue, Formula formula, const Tensor& a, const Tensor& b, const Sink& y) {
  const MapOperands operands{Reals(y), Reals(a), Reals(b)};
  const LoopNest nest(y.tensor, a, b);
  const Axis& inner = nest.axes[0];
  const auto fits = [&](int pack) {
    return inner.size % pack == 0 && inner.y == 1 && inner.a == 1 && inner.b == 1 &&
           FitsPacks(y.tensor, pack) && FitsPacks(a, pack) && FitsPacks(b, pack) &&
           std::all_of(nest.axes.begin() + 1, nest.axes.end(),
                       [&](const Axis& axis) { return (axis.y | axis.a | axis.b) % pack == 0; });
  };
  const auto launch = [&]<int N>() {
    const int64_t packs = y.tensor.size() / N;
    Launch(queue, MapPacks<N, Formula>, GridFor(queue, packs), formula, nest, packs, operands);
  };
  WithWidestPack(y.tensor.dtype(), launch, fits);
}

/// How a sum over some axes is spread over threads. A block works on several outputs, with `depth`
/// threads for each, and long sums are also cut into slices, one to a block.
struct SumPlan {
  LoopNest kept, summed;
  int64_t outputs = 1;
  int64_t terms = 1;  ///< For each output.
  unsigned depth = 1;
  /// Whether neighbouring threads take neighbouring terms, and not neighbouring outputs.
  bool along_terms;
  unsigned blocks = 1;
  unsigned slices = 1;

  SumPlan(const Queue& queue, const LoopNest& nest) : along_terms(nest.axes[0].y == 0) {
    for (size_t i = 0; i < nest.rank; ++i) {
      const Axis& axis = nest.axes[i];
      (axis.y == 0 ? summed : kept).Append(axis);
      (axis.y == 0 ? terms : outputs) *= axis.size;
    }
    const auto up_to = [](int64_t count, int64_t most) {
      return std::bit_ceil(static_cast<unsigned>(std::min(count, most)));
    };
    depth = up_to(terms, along_terms ? kBlockThreads : kBlockThreads / up_to(outputs, kWarp));
    blocks = static_cast<unsigned>(CeilDivide(outputs, kBlockThreads / depth));
    constexpr int64_t kTermsPerThread = 16;
    constexpr int64_t kMaxSlices = 256;
    slices = static_cast<unsigned>(std::clamp<int64_t>(
        std::min(terms / (depth * kTermsPerThread), MaxBlocks(queue) / blocks), 1, kMaxSlices));
  }
};

/// Adds to y if there is one slice, and otherwise writes `partials` [slices, outputs].
template <typename Formula>
__global__ void SumSlices(Formula formula, SumPlan plan, MapOperands at, double* partials) {
  __shared__ double sums[kBlockThreads];
  const unsigned width = kBlockThreads / plan.depth;
  const unsigned lane = plan.along_terms ? threadIdx.x / plan.depth : threadIdx.x % width;
  const unsigned level = plan.along_terms ? threadIdx.x % plan.depth : threadIdx.x / width;
  const int64_t output = int64_t{blockIdx.x} * width + lane;
  const bool active = output < plan.outputs;
  const Axis origin = Locate(plan.kept, active ? output : 0);

  double sum = 0;
  for (const int64_t term :
       StridedRange{int64_t{blockIdx.y} * plan.depth + level, int64_t{gridDim.y} * plan.depth,
                    active ? plan.terms : 0}) {
    const Axis offset = Locate(plan.summed, term);
    sum += formula(at.a[origin.a + offset.a], at.b[origin.b + offset.b]);
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (level != 0 || !active) return;
  for (unsigned i = 1; i < plan.depth; ++i)
    sum += sums[threadIdx.x + (plan.along_terms ? i : i * width)];
  if (gridDim.y == 1) {
    at.y.Put(origin.y, static_cast<float>(sum));
  } else {
    partials[blockIdx.y * plan.outputs + output] = sum;
  }
}

/// Adds the slices' sums to y.
void FinishSum(Queue& queue, const SumPlan& plan, const double* partials, Reals y);

/// The same as Map for any sink. `partials` is the context's scratch.
template <typename Formula>
void MapOrSum(Queue& queue, double* partials, Formula formula, const Tensor& a, const Tensor& b,
              const Sink& y) {
  const LoopNest nest(y.tensor, a, b);
  if (!nest.sums || !y.adds() || y.tensor.size() == 0) {
    Map(queue, formula, a, b, y);
    return;
  }
  const SumPlan plan(queue, nest);
  const Queue::Turn turn(queue);
  Launch(queue, SumSlices<Formula>, {{plan.blocks, plan.slices}, kBlockThreads}, formula, plan,
         MapOperands{Reals(y), Reals(a), Reals(b)}, partials);
  if (plan.slices > 1) FinishSum(queue, plan, partials, Reals(y));
}

}  // namespace singa::cuda
