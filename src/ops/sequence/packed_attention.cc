#include "ops/sequence/packed_attention.h"

#include "ops/kernels/elementwise.h"
#include "ops/sequence/batched_segments.h"

namespace singa::ops {
namespace {

using Operands = Attention::Operands;

Operands TokensOf(const Operands& x, int64_t begin, int64_t end) {
  return {x.queries.Slice(1, begin, end), x.keys.Slice(1, begin, end),
          x.values.Slice(1, begin, end)};
}

/// The queries, with the first `count` keys and values of a row that has those side by side.
Operands WithKeysIn(const Tensor& row, int64_t count, const Tensor& queries) {
  const int64_t width = row.shape()[2] / 2;
  const Tensor known = row.Slice(1, 0, count);
  return {queries, known.Slice(2, 0, width), known.Slice(2, width, 2 * width)};
}

/// Returns the segment's queries, and all the keys and values that they can see.
Operands SeenBy(const Packing::Segment& segment, const Operands& x,
                const PackedAttention& attention) {
  Operands own = TokensOf(x, segment.begin, segment.end);
  if (attention.cache.defined())
    return ExtendCache(attention.cache.Slice(0, segment.row, segment.row + 1), segment.position,
                       own);
  if (segment.position == 0) return own;
  const Tensor row = attention.joined.Slice(0, 0, 1);
  ExtendCache(row, 0, TokensOf(x, 0, segment.position));
  return ExtendCache(row, segment.position, own);
}

Attention KernelFor(const Packing::Segment& segment, const PackedAttention& attention) {
  Attention kernel = attention.kernel;
  kernel.first_sample = segment.row;
  kernel.padded_length = attention.packing.length;
  return kernel;
}

/// Calls `alone(segment)` or `together(batched segments)` until each has had its turn, in order.
void ForEachBatch(const PackedAttention& attention, const Operands& x, const auto& alone,
                  const auto& together) {
  const int64_t room =
      attention.batches.defined() ? BatchedSegments::RoomFor(x.queries.shape()) : 0;
  for (BatchedSegments::Segments left = attention.packing.segments; !left.empty();) {
    const BatchedSegments::Segments batch = BatchedSegments::FirstBatchOf(left, room);
    if (batch.size() == 1) {
      alone(batch.front());
    } else {
      together(BatchedSegments{KernelFor(batch.front(), attention), batch, attention.batches});
    }
    left = left.subspan(batch.size());
  }
}

}  // namespace

Operands ExtendCache(const Tensor& cache, int64_t position, const Operands& x) {
  const int64_t end = position + x.keys.shape()[1];
  Operands known = WithKeysIn(cache, end, x.queries);
  Copy(x.keys, {known.keys.Slice(1, position, end)});
  Copy(x.values, {known.values.Slice(1, position, end)});
  return known;
}

void PackedAttention::Forward(const Operands& x, const Tensor& y) const {
  const auto alone = [&](const Packing::Segment& segment) {
    KernelFor(segment, *this)
        .Forward(SeenBy(segment, x, *this), y.Slice(1, segment.begin, segment.end), scratch);
  };
  ForEachBatch(*this, x, alone, [&](const BatchedSegments& batch) { batch.Forward(x, y); });
}

/// The prefix comes first, and so has its own gradients before the rows add theirs.
void PackedAttention::Backward(const Operands& x, const Tensor& dy, const Operands& dx) const {
  const auto alone = [&](const Packing::Segment& segment) {
    const int64_t shared = segment.position;
    const int64_t end = shared + segment.size();
    const Operands own = TokensOf(dx, segment.begin, segment.end);
    const Operands seen = shared == 0 ? own : WithKeysIn(joined.Slice(0, 1, 2), end, own.queries);
    KernelFor(segment, *this)
        .Backward(SeenBy(segment, x, *this), dy.Slice(1, segment.begin, segment.end), seen,
                  scratch);
    if (shared == 0) return;
    for (const auto part : {&Operands::keys, &Operands::values}) {
      Copy((seen.*part).Slice(1, 0, shared), {(dx.*part).Slice(1, 0, shared), Write::kAdd});
      Copy((seen.*part).Slice(1, shared, end), {own.*part});
    }
  };
  ForEachBatch(*this, x, alone, [&](const BatchedSegments& batch) { batch.Backward(x, dy, dx); });
}

}  // namespace singa::ops
