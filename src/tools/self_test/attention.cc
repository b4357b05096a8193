// Checks of the fused attention kernel. The layer would do without one in silence, so here a GPU
// that has none fails.

#include "ops/kernels/attention.h"

#include "tools/self_test/catalog.h"

namespace singa::self_test {
namespace {

Tensor Bytes(Trial& trial, size_t bytes) {
  return Tensor::Empty({static_cast<int64_t>(bytes)}, trial.device(), DType::kUInt8);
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
    Require<Error>(plan != nullptr,
                   "there is no fused kernel, so attention is slow; either the CUDA module was "
                   "built without cudnn-frontend, or CUDNN_FRONTEND_LOG_INFO=1 with "
                   "CUDNN_FRONTEND_LOG_FILE=stderr shows cuDNN's reason");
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
  if (!catalog.large()) return;
  catalog.AgainstCpu("Attention, large", Precisions::kStorage, Rounding, [](Trial& trial) {
    Attend(
        trial,
        {.batch = 4, .length = 512, .heads = 4, .head_size = 64, .causal = true, .backward = true});
  });
}

}  // namespace singa::self_test
