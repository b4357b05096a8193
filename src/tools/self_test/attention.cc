// Checks of attention's kernels. The layer would do without the fused one in silence, so here a GPU
// that has none fails.

#include "ops/kernels/attention.h"

#include <algorithm>

#include "ops/sequence/batched_segments.h"
#include "ops/sequence/fused_segments.h"
#include "ops/sequence/packed_attention.h"
#include "tools/self_test/catalog.h"

namespace singa::self_test {
namespace {

Tensor Bytes(Trial& trial, size_t bytes) {
  return Tensor::Empty({static_cast<int64_t>(bytes)}, trial.device(), DType::kUInt8);
}

void RequireFused(bool found) {
  Require<Error>(found,
                 "there is no fused kernel, so attention is slow; either the CUDA module was "
                 "built without cudnn-frontend, or CUDNN_FRONTEND_LOG_INFO=1 with "
                 "CUDNN_FRONTEND_LOG_FILE=stderr shows cuDNN's reason");
}

void Attend(Trial& trial, const ops::AttentionSpec& spec) {
  trial.Begin("{} positions, heads of {}{}", spec.length, spec.head_size,
              spec.causal ? ", causal" : "");
  const int64_t width = spec.width();
  const Tensor packed = trial.Input("q, k and v", {spec.batch, spec.length, 3 * width});
  const Tensor dy = trial.Input("dy", {spec.batch, spec.length, width});
  const Tensor y = trial.Output("y", dy.shape()).tensor;
  const Tensor dpacked = trial.Output("dq, dk and dv", packed.shape()).tensor;
  const auto split = [&](const Tensor& x) {
    return ops::Attention::Operands{x.Slice(2, 0, width), x.Slice(2, width, 2 * width),
                                    x.Slice(2, 2 * width, 3 * width)};
  };
  if (packed.dtype() == DType::kBFloat16) {
    const auto plan = ops::AttentionPlan::Make(*trial.device(), spec);
    RequireFused(plan != nullptr);
    const Workspace workspace{Bytes(trial, plan->scratch_bytes()),
                              Bytes(trial, plan->saved_bytes())};
    plan->Forward(packed, y, workspace);
    plan->Backward(packed, y, dy, dpacked, workspace);
  } else {
    const ops::Attention attention{.heads = spec.heads, .causal = spec.causal};
    const Tensor scratch = Tensor::Empty(
        {2 * attention.ScratchSize(spec.batch, spec.length, spec.length)}, trial.device());
    attention.Forward(split(packed), y, scratch);
    attention.Backward(split(packed), dy, split(dpacked), scratch);
  }
  const auto [dq, dk, dv] = split(dpacked);
  trial.Keep("y", y);
  trial.Keep("dq", dq);
  trial.Keep("dk", dk);
  trial.Keep("dv", dv);
}

/// Rows of these sizes after a shared prefix. A GPU takes them in batches, and the CPU one by one.
void AttendPacked(Trial& trial, const ops::Attention& attention, int64_t key_heads, int64_t shared,
                  const std::vector<int64_t>& sizes) {
  trial.Begin("{} rows after {} shared tokens", sizes.size(), shared);
  ops::Packing packing{.length = shared + std::ranges::max(sizes)};
  if (shared > 0) packing.segments.push_back({.end = shared});
  int64_t tokens = shared;
  for (int64_t row = 0; row < std::ssize(sizes); tokens += sizes[row++])
    packing.segments.push_back({row, tokens, tokens + sizes[row], shared});

  constexpr int64_t kHeadSize = 8;
  const Shape queries{1, tokens, attention.heads * kHeadSize};
  const Shape keys{1, tokens, key_heads * kHeadSize};
  const ops::Attention::Operands x{trial.Input("q", queries), trial.Input("k", keys),
                                   trial.Input("v", keys)};
  const ops::Attention::Operands dx{trial.Output("dq", queries).tensor,
                                    trial.Output("dk", keys).tensor,
                                    trial.Output("dv", keys).tensor};
  const Tensor y = trial.Output("y", queries).tensor;
  const int64_t length = packing.length;
  const Tensor dy = trial.Input("dy", queries);
  if (y.dtype() == DType::kBFloat16) {
    const auto fused = ops::FusedSegments::Make(
        *trial.device(), {std::ssize(sizes), length, attention.heads, kHeadSize, true, true});
    RequireFused(fused != nullptr);
    const Workspace workspace{Bytes(trial, fused->scratch_bytes()),
                              Bytes(trial, fused->saved_bytes())};
    fused->Forward(packing, x, y, workspace);
    fused->Backward(packing, x, y, dy, dx, workspace);
  } else {
    ops::PackedAttention packed{
        .kernel = attention,
        .packing = packing,
        .joined = Tensor::Empty({2, length, 2 * keys[2]}, trial.device()),
        .scratch = Tensor::Empty({2 * attention.ScratchSize(1, length, length)}, trial.device())};
    if (trial.device()->asynchronous()) {
      packed.batches =
          Bytes(trial, ops::BatchedSegments::ScratchBytes(queries, attention.heads, length, true));
    }
    packed.Forward(x, y);
    packed.Backward(x, dy, dx);
  }
  trial.Keep("y", y);
  trial.Keep("dq", dx.queries);
  trial.Keep("dk", dx.keys);
  trial.Keep("dv", dx.values);
}

}  // namespace

void AddAttentionChecks(Catalog& catalog) {
  catalog.AgainstCpu("Attention", Precisions::kStorage, Rounding, [](Trial& trial) {
    Attend(
        trial,
        {.batch = 3, .length = 21, .heads = 3, .head_size = 8, .causal = false, .backward = true});
    Attend(
        trial,
        {.batch = 2, .length = 70, .heads = 2, .head_size = 16, .causal = true, .backward = true});
  });
  catalog.AgainstCpu("Attention, packed", Precisions::kFloat32, Rounding, [](Trial& trial) {
    AttendPacked(trial, {.heads = 6, .causal = true}, 2, 5, {3, 140, 1, 17});
    AttendPacked(trial, {.heads = 2, .causal = true, .window = 4}, 1, 0, {9, 2, 6});
    // These are too many for one batch, and then too uneven or with too long a prefix.
    std::vector<int64_t> sizes(45, 3);
    sizes[1] = 1;
    sizes[35] = 90;
    AttendPacked(trial, {.heads = 2}, 2, 0, sizes);
    AttendPacked(trial, {.heads = 2, .causal = true}, 1, 40, {2, 1, 3, 2, 2, 4, 1, 2, 3, 1, 2});
  });
  catalog.AgainstCpu("Attention, packed and causal", Precisions::kStorage, Rounding,
                     [](Trial& trial) {
                       AttendPacked(trial, {.heads = 6, .causal = true}, 2, 5, {3, 140, 1, 17});
                       // These make two batches, of which the second lacks a row.
                       std::vector<int64_t> sizes(37, 3);
                       sizes[1] = 1;
                       sizes[35] = 9;
                       AttendPacked(trial, {.heads = 4, .causal = true}, 2, 6, sizes);
                     });
  if (!catalog.large()) return;
  catalog.AgainstCpu("Attention, large", Precisions::kStorage, Rounding, [](Trial& trial) {
    Attend(
        trial,
        {.batch = 4, .length = 512, .heads = 4, .head_size = 64, .causal = true, .backward = true});
  });
}

}  // namespace singa::self_test
