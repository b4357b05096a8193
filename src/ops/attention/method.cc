#include "ops/attention/method.h"

#include "ops/kernels/elementwise.h"

namespace singa::ops {

AttentionSpec AttentionProblem::SpecFor(int64_t samples, int64_t sample_queries,
                                        int64_t sample_keys) const {
  return {.batch = samples,
          .queries = sample_queries,
          .keys = sample_keys,
          .heads = kernel.heads,
          .key_heads = key_width / head_size(),
          .head_size = head_size(),
          .query_pitch = width,
          .key_pitch = key_width,
          .causal = kernel.causal,
          .window = kernel.window < sample_keys ? kernel.window : 0,
          .backward = backward};
}

AttentionSpec AttentionProblem::SpecOfOperands() const {
  AttentionSpec spec = SpecFor(rows, queries, keys);
  if (one_tensor) spec.query_pitch = spec.key_pitch = 3 * width;
  return spec;
}

Attention::Operands WithKeysIn(const Tensor& cache, int64_t count, const Tensor& queries) {
  const int64_t width = cache.shape()[2] / 2;
  const Tensor known = cache.Slice(1, 0, count);
  return {queries, known.Slice(2, 0, width), known.Slice(2, width, 2 * width)};
}

Attention::Operands ExtendCache(const Tensor& cache, int64_t position,
                                const Attention::Operands& x) {
  const int64_t end = position + x.keys.shape()[1];
  Attention::Operands known = WithKeysIn(cache, end, x.queries);
  Copy(x.keys, {known.keys.Slice(1, position, end)});
  Copy(x.values, {known.values.Slice(1, position, end)});
  return known;
}

}  // namespace singa::ops
