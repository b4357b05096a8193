#include "simulator/libraries/convolution.h"

#include <algorithm>

namespace singa::simulator {
namespace {

/// For each tap (c, r, s) of a filter and each output place (p, q), in that order: which element of
/// one group of one sample of x they meet, or -1 for padding.
std::vector<int64_t> Sources(const Convolution& problem) {
  const auto [filters, channels, rows, columns] = problem.w.dims;
  const Extents& x = problem.x.dims;
  const Extents& y = problem.y.dims;
  const auto input = [&](int axis, int64_t place, int64_t tap) {
    if (problem.flipped) tap = problem.w.dims[2 + axis] - 1 - tap;
    return place * problem.stride[axis] + tap * problem.dilation[axis] - problem.pad_before[axis];
  };
  std::vector<int64_t> sources;
  sources.reserve(channels * rows * columns * y[2] * y[3]);
  for (int64_t tap = 0; tap < channels * rows * columns; ++tap) {
    const int64_t c = tap / columns / rows;
    const int64_t r = tap / columns % rows;
    const int64_t s = tap % columns;
    for (int64_t p = 0; p < y[2]; ++p) {
      const int64_t h = input(0, p, r);
      for (int64_t q = 0; q < y[3]; ++q) {
        const int64_t w = input(1, q, s);
        const bool inside = h >= 0 && h < x[2] && w >= 0 && w < x[3];
        sources.push_back(inside ? (c * x[2] + h) * x[3] + w : -1);
      }
    }
  }
  return sources;
}

/// Each group of each sample is one matrix product, with x laid out as [taps, places].
class Lowered {
 public:
  explicit Lowered(const Convolution& problem)
      : groups_(problem.groups()),
        slices_(problem.x.dims[0] * groups_),
        filters_(problem.w.dims[0] / groups_),
        taps_(problem.w.count() / problem.w.dims[0]),
        places_(problem.y.dims[2] * problem.y.dims[3]),
        x_slice_(problem.x.count() / slices_),
        sources_(Sources(problem)) {}

  void Forward(const float* x, const float* w, double* y) const {
    std::vector<float> patches(sources_.size());
    for (int64_t slice = 0; slice < slices_; ++slice, x += x_slice_, y += filters_ * places_) {
      for (size_t i = 0; i < sources_.size(); ++i) patches[i] = Element(x, i);
      AddProduct(filters_, places_, taps_, w + FiltersOf(slice), taps_, 1, patches.data(), y);
    }
  }

  void BackwardData(const float* w, const float* dy, double* dx) const {
    std::vector<double> patches(sources_.size());
    for (int64_t slice = 0; slice < slices_; ++slice, dx += x_slice_, dy += filters_ * places_) {
      std::ranges::fill(patches, 0);
      AddProduct(taps_, places_, filters_, w + FiltersOf(slice), 1, taps_, dy, patches.data());
      for (size_t i = 0; i < sources_.size(); ++i) {
        if (sources_[i] >= 0) dx[sources_[i]] += patches[i];
      }
    }
  }

  void BackwardFilter(const float* x, const float* dy, double* dw) const {
    std::vector<float> transposed(sources_.size());
    for (int64_t slice = 0; slice < slices_; ++slice, x += x_slice_, dy += filters_ * places_) {
      for (int64_t tap = 0; tap < taps_; ++tap) {
        for (int64_t place = 0; place < places_; ++place) {
          transposed[place * taps_ + tap] = Element(x, tap * places_ + place);
        }
      }
      AddProduct(filters_, taps_, places_, dy, places_, 1, transposed.data(),
                 dw + FiltersOf(slice));
    }
  }

 private:
  float Element(const float* x, size_t i) const { return sources_[i] < 0 ? 0 : x[sources_[i]]; }
  int64_t FiltersOf(int64_t slice) const { return slice % groups_ * filters_ * taps_; }

  int64_t groups_;
  int64_t slices_;   ///< Samples times groups.
  int64_t filters_;  ///< In a group.
  int64_t taps_;
  int64_t places_;
  int64_t x_slice_;
  std::vector<int64_t> sources_;
};

}  // namespace

Extents Convolution::OutputDims() const {
  Extents dims = {x.dims[0], w.dims[0]};
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t window = (w.dims[2 + axis] - 1) * dilation[axis] + 1;
    const int64_t room = x.dims[2 + axis] + pad_before[axis] + pad_after[axis] - window;
    dims[2 + axis] = room < 0 ? 0 : room / stride[axis] + 1;
  }
  return dims;
}

std::vector<double> Convolution::Sums(int mantissa_bits) const {
  const auto read = [&](const Array& array) { return Gather(array, mantissa_bits); };
  const Lowered lowered(*this);
  std::vector<double> sums(result().count());
  switch (pass) {
    case Pass::kForward:
      lowered.Forward(read(x).data(), read(w).data(), sums.data());
      break;
    case Pass::kBackwardData:
      lowered.BackwardData(read(w).data(), read(y).data(), sums.data());
      break;
    case Pass::kBackwardFilter:
      lowered.BackwardFilter(read(x).data(), read(y).data(), sums.data());
      break;
  }
  return sums;
}

}  // namespace singa::simulator
