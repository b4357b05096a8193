#pragma once

#include <span>

#include "ops/kernels/attention.h"
#include "ops/runtime/packing.h"

namespace singa::ops {

/// Attention on several segments of packed tokens at once, which it pads to one batch. That spends
/// arithmetic to save launches, and so suits a GPU.
struct BatchedSegments {
  using Segments = std::span<const Packing::Segment>;

  /// The most tokens in a batch, with its padding, for packed queries [1, tokens, width].
  static int64_t RoomFor(const Shape& queries);
  /// Returns the first segment, and as many of those after it as can share its batch.
  static Segments FirstBatchOf(Segments segments, int64_t room);
  /// The scratch for any batch of those queries. `length` is that of Packing.
  static size_t ScratchBytes(const Shape& queries, int64_t heads, int64_t length, bool backward);

  Attention kernel;  ///< As for the first segment alone.
  Segments segments;
  Tensor scratch;

  /// The tensors hold all the packed tokens, of which only the segments' are written.
  void Forward(const Attention::Operands& x, const Tensor& y) const;
  /// It also adds to the gradients of the shared prefix's keys and values.
  void Backward(const Attention::Operands& x, const Tensor& dy,
                const Attention::Operands& dx) const;
};

}  // namespace singa::ops
