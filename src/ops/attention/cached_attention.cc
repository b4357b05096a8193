// Attention for generating on a GPU. The cache and each row's position in it stay on the device. A
// pass that decodes a token for each row takes all rows at once, and one that reads prompts takes a
// row at a time.

#include <algorithm>

#include "ops/attention/method.h"
#include "ops/attention/padder.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

class CachedAttention final : public AttentionMethod {
 public:
  CachedAttention(AttentionProblem problem, Device* fusing)
      : problem_(std::move(problem)),
        capacity_(problem_.cache.shape()[1]),
        most_queries_(std::min(problem_.tokens, capacity_)) {
    if (fusing == nullptr) return;
    decoding_ = AttentionPlan::Make(*fusing, SpecOf(problem_.rows, 1));
    if (decoding_) prefilling_ = AttentionPlan::Make(*fusing, SpecOf(1, most_queries_));
  }

  bool fused() const override { return prefilling_ != nullptr; }
  size_t scratch_bytes() const override {
    WorkspaceAllocator decoding;
    WorkspaceAllocator prefilling;
    Divide({problem_.rows, 1, capacity_, decoding_.get()}, decoding);
    Divide({1, most_queries_, capacity_, prefilling_.get()}, prefilling);
    return std::max(decoding.bytes(), prefilling.bytes());
  }

  void Forward(const Pass& pass) override {
    AppendToCache(pass);
    const Packing& packing = *pass.packing;
    if (packing.bucket.queries == 1) {
      Attend(pass, 0,
             {problem_.rows, 1, fused() ? capacity_ : packing.bucket.keys, decoding_.get()});
      return;
    }
    for (const Packing::Segment& row : packing.segments) {
      Attend(pass, row.row,
             fused() ? Call{1, most_queries_, capacity_, prefilling_.get()}
                     : Call{1, row.size(), row.position + row.size(), nullptr});
    }
  }
  void Backward(const Pass& /*pass*/, const Tensor& /*dy*/,
                const Attention::Operands& /*dx*/) override {
    Fail<Error>("attention with a cache has no backward pass");
  }

 private:
  struct Call {
    int64_t rows, queries, keys;
    AttentionPlan* plan;  ///< Null without the fused kernel.
  };
  struct Buffers {
    LengthTensors lengths;
    Tensor queries, y, widened, scratch;
  };

  AttentionSpec SpecOf(int64_t rows, int64_t queries) const {
    AttentionSpec spec = problem_.SpecFor(rows, queries, capacity_);
    spec.key_pitch = 2 * problem_.key_width;
    spec.has_lengths = true;
    spec.causal = spec.queries_last = queries > 1 || spec.window > 0;
    return spec;
  }

  bool Widens() const { return !fused() && problem_.cache.dtype() == DType::kBFloat16; }

  Buffers Divide(const Call& call, WorkspaceAllocator& scratch) const {
    const Shape queries{call.rows, call.queries, problem_.width};
    const DType type = fused() ? DType::kBFloat16 : DType::kFloat32;
    return {{call.rows, scratch},
            scratch.Take(queries, type),
            scratch.Take(queries, type),
            Widens() ? scratch.Take({call.rows, call.keys, 2 * problem_.key_width}) : Tensor(),
            fused()
                ? scratch.TakeBytes(call.plan->scratch_bytes())
                : scratch.Take({problem_.kernel.ScratchSize(call.rows, call.queries, call.keys)})};
  }

  void AppendToCache(const Pass& pass) const {
    const Tensor& cache = problem_.cache;
    const bool narrow = cache.dtype() == DType::kBFloat16;
    WithElements(pass.x.keys.dtype(), [&]<typename Element>(ElementsOf<Element> of) {
      BackendOf(cache, pass.x.keys)
          .RunRows({AppendToCacheRows<Element>{
              .rows = pass.x.keys.shape()[1],
              .width = static_cast<int>(problem_.key_width),
              .pitch = pass.x.keys.strides()[1],
              .capacity = capacity_,
              .token_rows = pass.packing->rows.device_data(),
              .positions = pass.packing->positions.device_data(),
              .keys = of(pass.x.keys),
              .values = of(pass.x.values),
              .floats = narrow ? nullptr : cache.device_data(),
              .halves = narrow ? static_cast<BFloat16Element*>(cache.address()) : nullptr}});
    });
  }

  void Attend(const Pass& pass, int64_t first_row, const Call& call) const {
    WorkspaceAllocator memory(pass.workspace.scratch);
    const Buffers buffers = Divide(call, memory);
    const Padder padder(*pass.packing, first_row, problem_.head_size());
    padder.PadInputs({{pass.x.queries, buffers.queries}}, buffers.lengths);
    const Tensor cache = problem_.cache.Slice(0, first_row, first_row + call.rows);
    if (Widens()) Copy(cache.Slice(1, 0, call.keys), {buffers.widened});
    const Attention::Operands x =
        WithKeysIn(Widens() ? buffers.widened : cache, call.keys, buffers.queries);
    if (fused()) {
      call.plan->Forward(x, buffers.lengths.integers, buffers.y, {buffers.scratch, {}});
    } else {
      Attention kernel = pass.kernel;
      if (call.queries == 1) kernel.lengths = buffers.lengths.float_keys;
      kernel.Forward(x, buffers.y, buffers.scratch);
    }
    padder.UnpadOutputs({pass.y, buffers.y});
  }

  AttentionProblem problem_;
  int64_t capacity_, most_queries_;
  std::unique_ptr<AttentionPlan> decoding_, prefilling_;
};

}  // namespace

std::unique_ptr<AttentionMethod> MakeCachedAttention(const AttentionProblem& problem,
                                                     Device* fusing) {
  auto method = std::make_unique<CachedAttention>(problem, fusing);
  return fusing == nullptr || method->fused() ? std::move(method) : nullptr;
}

}  // namespace singa::ops
