#pragma once

// Operations along the middle axis of row-major float tensors [outer, positions, inner].
//
// `indices` is [outer, picks, inner], with any strides, and holds whole numbers as floats.

#include <cmath>
#include <cstdint>

#include "core/host_device.h"
#include "ops/kernels/entry.h"
#include "singa/core/tensor.h"

namespace singa::ops {

/// The most positions that a float can count.
inline constexpr int64_t kMaxPositions = int64_t{1} << 24;

enum class Extreme : uint8_t { kLargest, kSmallest };

/// Writes to `indices` [outer, 1, inner] the first NaN's position, or else the first extreme's.
void FindExtremes(Extreme extreme, const Tensor& x, const Tensor& indices);
/// y[o, k, i] = x[o, indices[o, k, i], i]. For an index that is no position, it throws InputError
/// where the host can see it, and otherwise writes NaN.
void Gather(const Tensor& x, const Tensor& indices, const Tensor& y);
/// x[o, indices[o, k, i], i] += y[o, k, i] in the order of k, for each index that is a position.
void ScatterAdd(const Tensor& y, const Tensor& indices, const Tensor& x);

/// Those three for one (o, i), written once for every back end. `lane` is o * inner + i.
struct Lanes {
  int64_t count, inner, positions, picks;
  float *x, *indices;
  int64_t outer_stride, pick_stride, inner_stride;  ///< Of the indices.

  Lanes(const Tensor& values, const Tensor& chosen)
      : count(values.shape()[0] * values.shape()[2]),
        inner(values.shape()[2]),
        positions(values.shape()[1]),
        picks(chosen.shape()[1]),
        x(values.device_data()),
        indices(chosen.device_data()),
        outer_stride(chosen.strides()[0]),
        pick_stride(chosen.strides()[1]),
        inner_stride(chosen.strides()[2]) {}

  SINGA_HOST_DEVICE int64_t Offset(int64_t lane, int64_t length, int64_t at) const {
    return (lane / inner * length + at) * inner + lane % inner;
  }
  SINGA_HOST_DEVICE float& Index(int64_t lane, int64_t pick) const {
    return indices[lane / inner * outer_stride + pick * pick_stride + lane % inner * inner_stride];
  }
  SINGA_HOST_DEVICE bool IsPosition(float index) const { return EntryOf(index, positions) >= 0; }

  SINGA_HOST_DEVICE void FindExtreme(int64_t lane, Extreme extreme) const {
    const float* const line = x + Offset(lane, positions, 0);
    int64_t best = 0;
    for (int64_t at = 1; at < positions && !std::isnan(line[best * inner]); ++at) {
      const float next = line[at * inner];
      const float held = line[best * inner];
      if (std::isnan(next) || (extreme == Extreme::kLargest ? next > held : next < held)) best = at;
    }
    Index(lane, 0) = static_cast<float>(best);
  }

  /// For one element of y.
  SINGA_HOST_DEVICE float Gathered(int64_t element) const {
    const int64_t lane = element / (picks * inner) * inner + element % inner;
    const float index = Index(lane, element / inner % picks);
    return IsPosition(index) ? x[Offset(lane, positions, static_cast<int64_t>(index))] : NAN;
  }

  SINGA_HOST_DEVICE void ScatterAdd(int64_t lane, const float* y) const {
    for (int64_t pick = 0; pick < picks; ++pick) {
      const float index = Index(lane, pick);
      if (!IsPosition(index)) continue;
      x[Offset(lane, positions, static_cast<int64_t>(index))] += y[Offset(lane, picks, pick)];
    }
  }
};

}  // namespace singa::ops
