#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"
#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"
#include "ops/runtime/workspace_allocator.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// y = silu(gate) * up, in one pass each way. It does not keep the SiLU's result.
class SwiGluOp final : public Op {
 public:
  OpTraits traits() const override {
    return {
        .name = "SwiGlu", .mixed_dtype = {}, .per_position = true, .packs = true, .cheap = true};
  }

  OpMemory Prepare(const OpContext& context) override {
    for (const size_t i : {0, 1})
      overwrites_[i] = context.wants_grad(i) && context.inputs[i].write == Write::kOverwrite;
    WorkspaceAllocator scratch;
    if (context.backward) GradientsIn(context, scratch);
    return {.reads_outputs = false,
            .output = OpMemory::Output::kInPlace,
            .grad_in_place = 0,
            .scratch_bytes = scratch.bytes()};
  }

  void Forward(const OpContext& context) override {
    const Tensor& y = context.output();
    const int64_t width = LastSize(y.shape());
    WithElements(context.dtype(), [&]<typename Element>(ElementsOf<Element> of) {
      BackendOf(y, context.input(0), context.input(1))
          .RunRows({SwiGluRows<Element>{y.size() / width, static_cast<int>(width),
                                        of(context.input(0)), of(context.input(1)), of(y)}});
    });
  }

  void Backward(const OpContext& context) override {
    WorkspaceAllocator scratch(context.workspace.scratch);
    const std::array<Tensor, 2> dx = GradientsIn(context, scratch);
    const Tensor& dy = context.output_grad();
    const int64_t width = LastSize(dy.shape());
    WithElements(context.dtype(), [&]<typename Element>(ElementsOf<Element> of) {
      BackendOf(dy, dx[0], dx[1])
          .RunRows({SwiGluBackwardRows<Element>{dy.size() / width, static_cast<int>(width),
                                                of(context.input(0)), of(context.input(1)), of(dy),
                                                of(dx[0]), of(dx[1])}});
    });
    for (const size_t i : {0, 1}) Copy(dx[i], context.input_grad(i));
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const std::string gate = out.Input(0);
    return {out.Add("Mul", {out.Add("Mul", {gate, out.Add("Sigmoid", {gate})}), out.Input(1)})};
  }

 private:
  std::array<Tensor, 2> GradientsIn(const OpContext& context, WorkspaceAllocator& scratch) const {
    const auto of = [&](size_t i) {
      return overwrites_[i] ? context.inputs[i].grad
                            : scratch.Take(context.output_shape(), context.dtype());
    };
    return {of(0), of(1)};
  }

  std::array<bool, 2> overwrites_ = {};  // Whether the kernel writes that gradient in its place.
};

}  // namespace
}  // namespace ops

Tensor SwiGlu(const Tensor& gate, const Tensor& up) {
  Require(gate.shape() == up.shape() && gate.shape().rank() > 0 && gate.size() > 0,
          "SwiGLU takes two tensors of one shape, not {} and {}", gate.shape(), up.shape());
  return ops::Apply<ops::SwiGluOp>({gate, up}, gate.shape());
}

}  // namespace singa
