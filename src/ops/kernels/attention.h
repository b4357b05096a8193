#pragma once

#include <compare>
#include <memory>

#include "ops/rows/rows.h"
#include "ops/runtime/plan.h"

namespace singa::ops {

/// softmax(q k^T / sqrt(size)) v for each head, a block of queries at a time. The backward pass
/// computes a block's weights again, so memory grows only with the length, and not with its square.
struct Attention {
  /// Each is [batch, positions, heads * size], and contiguous along its last axis. With fewer
  /// queries than keys, the queries are at the last positions. The keys and values may have fewer
  /// heads.
  struct Operands {
    Tensor queries, keys, values;
  };

  int64_t heads = 1;
  bool causal = false;
  float dropout = 0;
  Noise noise = {};
  Padding padding = {};  ///< Of the keys.
  /// The heads that other workers have before and after these, which count for random numbers.
  int64_t heads_before = 0;
  int64_t heads_after = 0;
  int64_t window = 0;  ///< As in AttentionOptions.
  /// For one packed row, its number and its padded length, which count for random numbers too.
  int64_t first_sample = 0;
  int64_t padded_length = 0;
  Tensor bias = {};  ///< As in AttentionOptions, and row-major.

  /// The floats that Forward needs. Backward needs twice as many.
  int64_t ScratchSize(int64_t batch, int64_t queries, int64_t keys) const;

  void Forward(const Operands& x, const Tensor& y, const Tensor& scratch) const;
  /// Overwrites `dx`.
  void Backward(const Operands& x, const Tensor& dy, const Operands& dx,
                const Tensor& scratch) const;
};

/// Self-attention on bfloat16 tensors, without dropout or padding.
struct AttentionSpec {
  int64_t batch, length, heads, head_size;
  bool causal;
  bool backward;  ///< Whether Backward will be called.

  int64_t width() const { return heads * head_size; }
  auto operator<=>(const AttentionSpec&) const = default;
};

/// The same function as Attention in one fused kernel each way, which never stores the weights.
/// `packed` is row-major [batch, length, 3 * width], and holds each position's queries, keys and
/// values. `y` is row-major [batch, length, width].
class AttentionPlan : public Plan {
 public:
  /// Returns null if the device has no such kernel for the spec.
  static std::unique_ptr<AttentionPlan> Make(Device& device, const AttentionSpec& spec);

  virtual void Forward(const Tensor& packed, const Tensor& y, const Workspace& workspace) = 0;
  /// Overwrites `dpacked`.
  virtual void Backward(const Tensor& packed, const Tensor& y, const Tensor& dy,
                        const Tensor& dpacked, const Workspace& workspace) = 0;
};

}  // namespace singa::ops
