#pragma once

#include <algorithm>

#include "ops/kernels/math.h"
#include "ops/rows/rows.h"

namespace singa::ops {

/// Turns the scores [batch, heads, queries, keys] of a block of queries into attention weights.
/// With `slopes`, it also turns the weights' gradient there into that of the scores.
struct AttentionRows {
  static constexpr int64_t kCost = 12;
  int64_t rows;
  int width;
  int heads, queries;
  int heads_before, all_heads;  ///< With those of other workers.
  int64_t first_query;          ///< Its position among the keys.
  const float* lengths;         ///< Null, or as in Attention, which then replaces that.
  int64_t length;               ///< Of the whole sequence.
  int64_t first_sample;         ///< Its row in the batch, for random numbers.
  bool causal;
  int64_t window;  ///< If not 0, the most keys that a query sees.
  float scale, dropout;
  Padding padding;
  Noise noise;
  float *scores, *slopes;
  const float*
      bias;  ///< Null, or what is added to the scaled scores, from the block's first query.
  int64_t bias_sample_stride, bias_head_stride, bias_query_stride;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    // A block has far fewer than 2^31 rows, and dividing 32 bits is several times as fast.
    const int matrix = static_cast<int>(row) / queries;
    const int64_t sample = matrix / heads;
    const int64_t query = lengths != nullptr ? static_cast<int64_t>(lengths[sample]) - 1
                                             : first_query + static_cast<int>(row) % queries;
    float* const p = scores + row * width;
    if (window > 0 && query >= window)
      loop.Each(static_cast<int>(query + 1 - window), [&](int j) { p[j] = -INFINITY; });
    if (bias != nullptr) {
      const float* const added = bias + sample * bias_sample_stride +
                                 matrix % heads * bias_head_stride +
                                 (query - first_query) * bias_query_stride;
      const float factor = scale;
      loop.Each(width, [&](int j) { p[j] = factor * p[j] + added[j]; });
    }
    const int visible = causal ? static_cast<int>(query + 1) : width;
    Softmax(sample, visible, p, loop);

    if (dropout > 0) {
      const int64_t head =
          (noise.clock[1] + first_sample + sample) * all_heads + heads_before + matrix % heads;
      MarkDropped((head * length + query) * length, visible, p, loop);
    }
    const float share = 1 / (1 - dropout);
    if (slopes != nullptr) {
      float* const g = slopes + row * width;
      if (dropout > 0) loop.Each(width, [&](int j) { g[j] *= p[j] < 0 ? 0 : share; });
      const float mean = loop.Sum(width, [&](int j) { return std::fabs(p[j]) * g[j]; });
      const float factor = scale;
      loop.Each(width, [&](int j) { g[j] = factor * std::fabs(p[j]) * (g[j] - mean); });
    }
    if (dropout > 0) loop.Each(width, [&](int j) { p[j] *= p[j] < 0 ? 0 : share; });
  }

  /// Negates the weights that dropout takes out.
  template <typename Loop>
  SINGA_HOST_DEVICE void MarkDropped(int64_t first, int count, float* p, Loop loop) const {
    const float ratio = dropout;
    noise.ForEachWord(loop, first, count, [&](int j, uint32_t word) {
      p[j] *= Noise::Unit(word) < ratio ? -1.0F : 1.0F;
    });
  }

  /// A query that sees no key gets zeros.
  template <typename Loop>
  SINGA_HOST_DEVICE void Softmax(int64_t sample, int visible, float* p, Loop loop) const {
    if (padding.values != nullptr) {
      loop.Each(width, [&](int j) { p[j] = padding.IsReal(sample, j) ? p[j] : -INFINITY; });
    }
    constexpr int kVector = 16;
    const int live = std::min(width, (visible + kVector - 1) / kVector * kVector);
    const float factor = bias != nullptr ? 1 : scale;
    const float most = loop.Max(live, [&](int j) {
      const float score = factor * p[j];
      p[j] = j < visible ? score : -INFINITY;
      return p[j];
    });
    const float top = most == -INFINITY ? 0 : most;
    const float sum = loop.Sum(live, [&](int j) { return p[j] = QuickExp(p[j] - top); });
    const float share = sum == 0 ? 0 : 1 / sum;
    loop.Each(width, [&](int j) {
      const float weight = p[j] * share;
      p[j] = j < live ? weight : 0;
    });
  }
};

}  // namespace singa::ops
