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
  /// Optional, for a single causal query: float [batch], of which it is the last of so many keys.
  Tensor lengths = {};

  /// The floats that Forward needs. Backward needs twice as many.
  int64_t ScratchSize(int64_t batch, int64_t queries, int64_t keys) const;

  void Forward(const Operands& x, const Tensor& y, const Tensor& scratch) const;
  /// Overwrites `dx`.
  void Backward(const Operands& x, const Tensor& dy, const Operands& dx,
                const Tensor& scratch) const;
};

/// Attention on bfloat16 tensors, without dropout or a bias.
struct AttentionSpec {
  int64_t batch = 1, queries = 1, keys = 1;
  int64_t heads = 1, key_heads = 1, head_size = 8;
  /// From one position to the next, in the queries and in the keys and values, and in their
  /// gradients. A sample follows directly on the last position of the one before.
  int64_t query_pitch = 0, key_pitch = 0;
  bool causal = false;
  int64_t window = 0;        ///< As in AttentionOptions.
  bool has_lengths = false;  ///< Whether each sample has its own numbers of queries and keys.
  /// Whether a sample's causal queries are at the last of its keys. Otherwise they are at the
  /// first.
  bool queries_last = false;
  bool backward = false;  ///< Whether Backward will be called.

  int64_t width() const { return heads * head_size; }
  /// Of what the forward pass saves: a float for each query and head.
  size_t statistics_bytes() const { return backward ? batch * heads * queries * sizeof(float) : 0; }
  auto operator<=>(const AttentionSpec&) const = default;
};

/// The same function as Attention in one fused kernel each way, which never stores the weights.
/// The output and its gradient are row-major.
///
/// Where the samples have lengths, all the inputs must be finite beyond those too, and the results
/// there are undefined.
class AttentionPlan : public Plan {
 public:
  /// Each holds an int32 of at least 1 for each sample. They are read only if the spec has lengths.
  struct Lengths {
    Tensor queries, keys;
  };

  /// Returns null if the device has no such kernel for the spec.
  static std::unique_ptr<AttentionPlan> Make(Device& device, const AttentionSpec& spec);

  virtual void Forward(const Attention::Operands& x, const Lengths& lengths, const Tensor& y,
                       const Workspace& workspace) = 0;
  /// Overwrites `dx`.
  virtual void Backward(const Attention::Operands& x, const Lengths& lengths, const Tensor& y,
                        const Tensor& dy, const Attention::Operands& dx,
                        const Workspace& workspace) = 0;
};

}  // namespace singa::ops
