#include "ops/apply.h"
#include "ops/kernels/affine.h"
#include "ops/kernels/lookup.h"
#include "ops/onnx/writer.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace ops {
namespace {

/// y = table[ids]. Its inputs are the ids and the table.
class EmbeddingOp final : public Op {
 public:
  OpTraits traits() const override {
    return {.name = "Embedding", .may_be_rounded = true, .packs = true};
  }
  bool TakesAsStored(size_t input, DType stored, Format /*own*/,
                     const Device& /*device*/) const override {
    return stored == (input == 0 ? DType::kInt64 : DType::kBFloat16);
  }
  bool PassesGradient(size_t input) const override { return input == 1; }
  bool GathersRows(size_t input) const override { return input == 1; }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = InputBit(0), .reads_outputs = false};
  }
  void Forward(const OpContext& context) override {
    RequireIds(IdsOf(context), context.input_shape(1)[0]);
    LookUp(context.input(1), IdsOf(context), AsRows(context.output()));
  }
  void Backward(const OpContext& context) override {
    Sink table = context.input_grad(1);
    if (UsedRows* const used = context.inputs[1].used_rows) {
      NoteUsedRows(IdsOf(context), table, *used);
      table.write = Write::kAdd;
    }
    LookUpBackward(IdsOf(context), AsRows(context.output_grad()), table);
  }
  onnx::Names Export(onnx::Writer& out) const override {
    return {out.Add("Gather", {out.Input(1), out.Cast(out.Input(0), onnx::kInt64Type)})};
  }

 private:
  static Tensor IdsOf(const OpContext& context) {
    return context.input().Reshape({context.input().size()});
  }
};

}  // namespace
}  // namespace ops

Tensor Embedding(const Tensor& ids, const Tensor& table) {
  Require(table.shape().rank() == 2 && table.size() > 0,
          "an embedding's table is [entries, features], not {}", table.shape());
  return ops::Apply<ops::EmbeddingOp>({ids, table}, ops::Appended(ids.shape(), table.shape()[1]));
}

}  // namespace singa
