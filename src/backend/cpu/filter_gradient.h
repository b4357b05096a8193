#pragma once

#include "backend/cpu/team.h"
#include "ops/sliding.h"

namespace singa::cpu {

/// The gradients of a convolution's filters and bias, for small filters. oneDNN's AVX2 kernel for
/// them is slower than its other two passes, which do as much arithmetic.
///
/// In a channels-last image, one row of a window is a run of consecutive floats, its "taps". The
/// gradient is the sum over all output pixels of the outer product of taps and dy, and a tile of
/// that sum stays in registers while a band of pixels goes by. Each thread sums its own images.
class FilterGradient {
 public:
  static bool Suits(const Team& team, const ops::ConvolutionSpec& spec);

  FilterGradient(Team team, const ops::ConvolutionSpec& spec);

  size_t scratch_bytes() const { return team_.threads() * thread_floats_ * sizeof(float); }

  /// Either sink may be empty.
  void Run(const Tensor& x, const Tensor& dy, const Sink& dfilter, const Sink& dbias,
           const Workspace& workspace) const;

 private:
  void AddImage(const float* x, const float* dy, float* sums) const;
  void AddTile(const float* taps, const float* dy, int64_t rows, float* sums) const;
  void Deliver(const float* sums, const Sink& dfilter, const Sink& dbias) const;

  Team team_;
  ops::ConvolutionSpec spec_;
  Shape output_;
  int64_t taps_;       ///< In a row of the window, rounded up to whole tiles.
  int64_t row_pitch_;  ///< The floats in a row of the padded image.
  // A thread's scratch holds its sums, as [window row, tap, filter], then its bias sums, then its
  // padded image.
  int64_t bias_offset_, image_offset_, thread_floats_;
};

}  // namespace singa::cpu
