#include "ops/index/one_hot.h"

#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/indexing.h"
#include "ops/kernels/lookup.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

class OneHotOp final : public NonDifferentiableOp {
 public:
  explicit OneHotOp(bool checks_ids) : checks_ids_(checks_ids) {}

  OpTraits traits() const override { return {.name = "OneHot"}; }
  OpMemory Prepare(const OpContext& context) override {
    return {.scratch_bytes = checks_ids_ ? 0 : context.input_shape().elements() * sizeof(float)};
  }

  void Forward(const OpContext& context) override {
    const Tensor& ids = context.input();
    const int64_t classes = LastSize(context.output_shape());
    if (checks_ids_) {
      RequireIds(ids.Reshape({ids.size()}), classes);
      LookUp({}, ids.Reshape({ids.size()}), context.output().Reshape({ids.size(), classes}));
      return;
    }
    if (ids.size() == 0) return;
    const Tensor ones = context.workspace.scratch.Carve(0, {ids.size(), 1, 1});
    Fill(ones, 1);
    Fill(context.output(), 0);
    ScatterAdd(ones, ids.Reshape(ones.shape()), context.output().Reshape({ids.size(), classes, 1}));
  }

  onnx::Names Export(onnx::Writer& out) const override {
    const int64_t classes = LastSize(out.OutputShape());
    if (checks_ids_) {
      return {out.Add("OneHot", {out.Cast(out.Input(), onnx::kInt64Type), out.Integer(classes),
                                 out.Hold(onnx::Constant::Of({2}, {0, 1}))})};
    }
    // ONNX's own operator would count a negative index from the end.
    const std::string column = out.Add("Unsqueeze", {out.Input(), out.List({-1})});
    return {out.Cast(out.Add("Equal", {column, out.Positions({classes})}), onnx::kFloatType)};
  }

 private:
  bool checks_ids_;
};

}  // namespace

Tensor OneHotOfIds(const Tensor& ids, int64_t entries) {
  return Apply<OneHotOp>({ids}, Appended(ids.shape(), entries), true);
}

}  // namespace ops

Tensor OneHot(const Tensor& indices, int64_t classes) {
  return ops::Apply<ops::OneHotOp>({indices}, ops::Appended(indices.shape(), classes), false);
}

}  // namespace singa
