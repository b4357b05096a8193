#pragma once

// The ways in which the op computes attention, of which the layout of its batch, its device and its
// type choose one.

#include <memory>

#include "ops/kernels/attention.h"
#include "ops/runtime/packing.h"

namespace singa::ops {

/// What is known of the op's passes when it is prepared.
struct AttentionProblem {
  Attention kernel;
  int64_t rows = 0;
  int64_t queries = 0, keys = 0;  ///< In a row, or in the longest that can be packed.
  int64_t tokens = 0;             ///< The most in a packed batch.
  int64_t width = 0, key_width = 0;
  bool one_tensor = false;  ///< Whether the queries, keys and values lie side by side.
  bool padded = false;      ///< Whether `kernel.padding` will be set.
  bool backward = false;
  /// [rows, capacity, 2 * key_width] for the keys and values of texts that are being generated.
  Tensor cache = {};
  const int64_t* position = nullptr;  ///< How many positions that holds, unless they are packed.
  /// A GPU pads so many elements of the queries at a time, which fill it, or else `tokens` places.
  int64_t most_padded_elements = int64_t{4} << 20;

  int64_t head_size() const { return width / kernel.heads; }
  /// For dense batches of its heads, with so many samples, queries and keys.
  AttentionSpec SpecFor(int64_t samples, int64_t sample_queries, int64_t sample_keys) const;
  /// For its operands as they are, if each row has all its queries and keys.
  AttentionSpec SpecOfOperands() const;
};

class AttentionMethod : public Plan {
 public:
  struct Pass {
    Attention kernel;
    const Packing* packing = nullptr;
    Attention::Operands x;
    /// A backward pass gets this only if the method is fused.
    Tensor y;
    Workspace workspace;
  };

  /// Whether it uses the device's fused kernel, and so takes bfloat16. Otherwise it takes float32.
  virtual bool fused() const { return false; }
  virtual void Forward(const Pass& pass) = 0;
  /// Overwrites `dx`.
  virtual void Backward(const Pass& pass, const Tensor& dy, const Attention::Operands& dx) = 0;
};

// With a device, each of these three returns the fused method, or null if that has no kernel for
// it.

/// For a batch that is not packed. A fused one takes only lengths as marks of padding, and no
/// cache.
std::unique_ptr<AttentionMethod> MakeDenseAttention(const AttentionProblem& problem,
                                                    Device* fusing);
/// For packed tokens on a GPU, without a cache. It pads their rows to the length of their bucket.
std::unique_ptr<AttentionMethod> MakePaddedAttention(const AttentionProblem& problem,
                                                     const Packing& packing, Device* fusing);
/// The same with a cache. A pass can be replayed if no row has more than one token in it.
std::unique_ptr<AttentionMethod> MakeCachedAttention(const AttentionProblem& problem,
                                                     Device* fusing);

/// For packed tokens on the CPU. It takes a row at a time.
std::unique_ptr<AttentionMethod> MakePackedAttention(const AttentionProblem& problem);

/// The queries, with the first `count` keys and values of a cache, which has those side by side.
Attention::Operands WithKeysIn(const Tensor& cache, int64_t count, const Tensor& queries);
/// Adds the keys and values of `x` to a cache, after the `position` that it holds. Returns the
/// queries with all that it then holds.
Attention::Operands ExtendCache(const Tensor& cache, int64_t position,
                                const Attention::Operands& x);

}  // namespace singa::ops
