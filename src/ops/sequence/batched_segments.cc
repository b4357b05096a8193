#include "ops/sequence/batched_segments.h"

#include <algorithm>

#include "core/ceil_divide.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"
#include "ops/runtime/workspace_allocator.h"

namespace singa::ops {
namespace {

/// cuBLAS takes all the heads' scores in one call only if each matrix starts at a multiple of this.
constexpr int64_t kAlignedFloats = 4;

int64_t PaddedLength(int64_t keys) { return CeilDivide(keys, kAlignedFloats) * kAlignedFloats; }

/// The tensors of a batch. Its keys and values have as many heads as its queries, as one product
/// can then serve all the samples.
struct PaddedBatch {
  Attention::Operands x = {}, dx = {};
  Tensor y = {}, lengths = {}, pairs = {};
  size_t bytes = 0;

  PaddedBatch(const Shape& queries, const Shape& keys, int64_t pair_floats, bool backward,
              WorkspaceAllocator scratch) {
    x = {scratch.Take(queries), scratch.Take(keys), scratch.Take(keys)};
    if (backward) dx = {scratch.Take(queries), scratch.Take(keys), scratch.Take(keys)};
    y = scratch.Take(queries);
    lengths = scratch.Take({PaddedLayout::kMostSamples});
    pairs = scratch.Take({backward ? 2 : 1, pair_floats});
    bytes = scratch.bytes();
  }
};

/// Moves the segments' tokens into a batch and back.
class Padder {
 public:
  Padder(const BatchedSegments& batched, const Attention::Operands& x, bool backward)
      : batched_(batched),
        queries_(QueriesOf(batched.segments, x)),
        keys_{queries_[0], batched.segments.front().position + queries_[1], queries_[2]},
        batch_(queries_, keys_, batched.kernel.ScratchSize(queries_[0], queries_[1], keys_[1]),
               backward, WorkspaceAllocator(batched.scratch)) {
    Pad(x.queries, batch_.x.queries);
    Pad(x.keys, batch_.x.keys, batch_.lengths);
    Pad(x.values, batch_.x.values);
  }

  const PaddedBatch& batch() const { return batch_; }

  Attention kernel() const {
    Attention kernel = batched_.kernel;
    // The padding comes last, so no real query of causal attention sees it.
    if (!kernel.causal) kernel.padding = Padding(batch_.lengths);
    return kernel;
  }

  void Pad(const Tensor& packed, const Tensor& padded, const Tensor& lengths = {}) const {
    const Shape& shape = padded.shape();
    BackendOf(padded).RunRows(
        {PadRows{shape[0] * shape[1], static_cast<int>(shape[2]), LayoutOf(packed, padded),
                 Lines(packed), padded.device_data(), FloatsOf(lengths)}});
  }

  void Unpad(const Tensor& padded, const Tensor& packed) const {
    const Shape& shape = padded.shape();
    BackendOf(padded).RunRows(
        {UnpadRows{shape[0] * shape[1], static_cast<int>(packed.shape()[2]),
                   LayoutOf(packed, padded), padded.device_data(), Lines(packed)}});
  }

 private:
  static Shape QueriesOf(BatchedSegments::Segments segments, const Attention::Operands& x) {
    const Packing::Segment longest = std::ranges::max(segments, {}, &Packing::Segment::size);
    return {std::ssize(segments),
            PaddedLength(longest.position + longest.size()) - longest.position,
            x.queries.shape()[2]};
  }

  PaddedLayout LayoutOf(const Tensor& packed, const Tensor& padded) const {
    const Shape& shape = padded.shape();
    return {.count = static_cast<int>(shape[0]),
            .shared = static_cast<int>(shape[1] - queries_[1]),
            .length = static_cast<int>(shape[1]),
            .head_size = static_cast<int>(shape[2] / batched_.kernel.heads),
            .repeats = static_cast<int>(shape[2] / packed.shape()[2]),
            .starts = StartsOf(batched_.segments)};
  }

  const BatchedSegments& batched_;
  Shape queries_, keys_;
  PaddedBatch batch_;
};

}  // namespace

int64_t BatchedSegments::RoomFor(const Shape& queries) {
  constexpr int64_t kFillsAGpu = int64_t{4} << 20;  // Floats in each operand.
  constexpr int64_t kMostGrowth = 4;                // By padding, and by copies of the prefix.
  return std::min(kMostGrowth * queries[1], kFillsAGpu / queries[2]);
}

BatchedSegments::Segments BatchedSegments::FirstBatchOf(Segments segments, int64_t room) {
  const Packing::Segment& first = segments.front();
  int64_t longest = first.size();
  int64_t count = 1;
  for (; count < std::min<int64_t>(std::ssize(segments), PaddedLayout::kMostSamples); ++count) {
    const Packing::Segment& next = segments[count];
    longest = std::max(longest, next.size());
    // Dropout draws by the row, and the kernel counts rows from the first.
    if (next.row != first.row + count || next.position != first.position ||
        (count + 1) * PaddedLength(first.position + longest) > room)
      break;
  }
  return segments.first(count);
}

size_t BatchedSegments::ScratchBytes(const Shape& queries, int64_t heads, int64_t length,
                                     bool backward) {
  const Shape all{1, RoomFor(queries), queries[2]};
  const int64_t pairs = Attention{.heads = heads}.ScratchSize(1, length + kAlignedFloats, all[1]);
  return PaddedBatch(all, all, pairs, backward, WorkspaceAllocator()).bytes;
}

void BatchedSegments::Forward(const Attention::Operands& x, const Tensor& y) const {
  const Padder padder(*this, x, false);
  const PaddedBatch& batch = padder.batch();
  padder.kernel().Forward(batch.x, batch.y, batch.pairs);
  padder.Unpad(batch.y, y);
}

void BatchedSegments::Backward(const Attention::Operands& x, const Tensor& dy,
                               const Attention::Operands& dx) const {
  const Padder padder(*this, x, true);
  const PaddedBatch& batch = padder.batch();
  padder.Pad(dy, batch.y);
  padder.kernel().Backward(batch.x, batch.y, batch.dx, batch.pairs);
  padder.Unpad(batch.dx.queries, dx.queries);
  padder.Unpad(batch.dx.keys, dx.keys);
  padder.Unpad(batch.dx.values, dx.values);
}

}  // namespace singa::ops
