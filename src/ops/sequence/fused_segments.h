#pragma once

#include <memory>

#include "ops/kernels/attention.h"
#include "ops/runtime/packing.h"

namespace singa::ops {

/// Causal attention on packed bfloat16 tokens by the device's fused kernel. That is compiled for
/// one shape, so each row is padded to it, with its own copy of a shared prefix and of grouped keys
/// and values. The padding comes last, where no real query sees it.
class FusedSegments {
 public:
  /// `spec` describes the padded rows. Returns null if the device has no kernel for them.
  static std::unique_ptr<FusedSegments> Make(Device& device, const AttentionSpec& spec);
  /// Whether so many tokens fill those rows well enough for the fused kernel to be the faster.
  static bool Pays(const AttentionSpec& spec, int64_t tokens);

  FusedSegments(std::unique_ptr<AttentionPlan> plan, const AttentionSpec& spec, int64_t batches)
      : plan_(std::move(plan)), spec_(spec), batches_(batches) {}

  size_t scratch_bytes() const;
  size_t saved_bytes() const { return batches_ * AlignUp(plan_->saved_bytes()); }

  /// The tensors have the tokens one after another, along their first two axes.
  void Forward(const Packing& packing, const Attention::Operands& x, const Tensor& y,
               const Workspace& workspace) const;
  /// Overwrites `dx`.
  void Backward(const Packing& packing, const Attention::Operands& x, const Tensor& y,
                const Tensor& dy, const Attention::Operands& dx, const Workspace& workspace) const;

 private:
  void ForEachBatch(const Packing& packing, const Workspace& workspace, const auto& visit) const;

  std::unique_ptr<AttentionPlan> plan_;
  AttentionSpec spec_;  // Of one batch.
  int64_t batches_;
};

}  // namespace singa::ops
