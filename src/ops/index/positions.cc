#include "ops/index/positions.h"

#include "ops/apply.h"
#include "ops/kernels/affine.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/lookup.h"
#include "ops/onnx/writer.h"

namespace singa::ops {
namespace {

class AddPositionsOp final : public Op {
 public:
  AddPositionsOp(int64_t skipped, const int64_t* first) : skipped_(skipped), first_(first) {}

  OpTraits traits() const override {
    return {.name = "AddPositions", .mixed_dtype = DType::kBFloat16, .packs = true};
  }
  Format InputFormat(size_t /*input*/, Format offered, Format own) const override {
    return {own.layout, offered.dtype};
  }

  bool TakesAsStored(size_t input, DType stored, Format /*own*/,
                     const Device& device) const override {
    return input == 1 && stored == DType::kBFloat16 && device.asynchronous();
  }

  OpMemory Prepare(const OpContext& context) override {
    const int64_t floats = context.packing != nullptr ? context.input_shape().elements() : 0;
    return {.reads_inputs = 0,
            .reads_outputs = false,
            .output = OpMemory::Output::kInPlace,
            .grad_in_place = 0,
            .scratch_bytes = floats * sizeof(float)};
  }
  void Forward(const OpContext& context) override {
    Tensor addend = UsedRowsOf(context, context.input(1));
    if (context.packing != nullptr) {
      LookUp(addend, context.packing->positions, AsRows(FloatsIn(context)));
      addend = FloatsIn(context);
    }
    Binary(Plus{}, context.input(), addend, {context.output()});
  }
  void Backward(const OpContext& context) override {
    const Tensor& dy = context.output_grad();
    if (const Sink table = context.input_grad(1)) {
      if (!table.adds()) Fill(table.tensor, 0);
      const Sink rows{UsedRowsOf(context, table.tensor), Write::kAdd};
      if (context.packing == nullptr) {
        Copy(dy, rows);
      } else {
        const Tensor floats = dy.dtype() == DType::kFloat32 ? dy : FloatsIn(context);
        Copy(dy, {floats});
        LookUpBackward(context.packing->positions, AsRows(floats), rows);
      }
    }
    Copy(dy, context.input_grad());
  }
  onnx::Names Export(onnx::Writer& out) const override {
    const std::string rows = out.Add(
        "Slice", {out.Input(1), out.List({skipped_}), out.List({skipped_ + out.InputShape()[1]})});
    return {out.Add("Add", {out.Input(), rows})};
  }

 private:
  /// Returns the table's rows for this pass, or for packed tokens all from position 0 on.
  Tensor UsedRowsOf(const OpContext& context, const Tensor& table) const {
    if (context.packing != nullptr) return table.Slice(0, skipped_, table.shape()[0]);
    const int64_t first = skipped_ + (first_ != nullptr ? *first_ : 0);
    return table.Slice(0, first, first + context.input_shape()[1]);
  }
  static Tensor FloatsIn(const OpContext& context) {
    return context.workspace.scratch.Carve(0, context.input_shape());
  }

  int64_t skipped_;
  const int64_t* first_;
};

}  // namespace

Tensor AddPositions(const Tensor& x, const Tensor& table, int64_t skipped, const int64_t* first) {
  const Shape& shape = x.shape();
  Require(shape.rank() == 3 && table.shape().rank() == 2 &&
              table.shape()[0] >= skipped + shape[1] && table.shape()[1] == shape[2],
          "cannot add the positions {} to the sequences {}", table.shape(), shape);
  return Apply<AddPositionsOp>({x, table}, shape, skipped, first);
}

}  // namespace singa::ops
