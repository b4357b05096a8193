#include "ops/index/positions.h"

#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "ops/onnx/writer.h"

namespace singa::ops {
namespace {

class AddPositionsOp final : public Op {
 public:
  explicit AddPositionsOp(const int64_t* first) : first_(first) {}

  OpTraits traits() const override {
    return {.name = "AddPositions", .mixed_dtype = DType::kBFloat16};
  }
  Format InputFormat(size_t /*input*/, Format offered, Format own) const override {
    return {own.layout, offered.dtype};
  }

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0,
            .reads_outputs = false,
            .output = OpMemory::Output::kInPlace,
            .grad_in_place = 0};
  }
  void Forward(const OpContext& context) override {
    Binary(Plus{}, context.input(), UsedRows(context, context.input(1)), {context.output()});
  }
  void Backward(const OpContext& context) override {
    if (const Sink table = context.input_grad(1)) {
      if (!table.adds()) Fill(table.tensor, 0);
      Copy(context.output_grad(), {UsedRows(context, table.tensor), Write::kAdd});
    }
    Copy(context.output_grad(), context.input_grad());
  }
  onnx::Names Export(onnx::Writer& out) const override {
    const std::string rows =
        out.Add("Slice", {out.Input(1), out.List({0}), out.List({out.InputShape()[1]})});
    return {out.Add("Add", {out.Input(), rows})};
  }

 private:
  Tensor UsedRows(const OpContext& context, const Tensor& table) const {
    const int64_t first = first_ != nullptr ? *first_ : 0;
    return table.Slice(0, first, first + context.input_shape()[1]);
  }

  const int64_t* first_;
};

}  // namespace

Tensor AddPositions(const Tensor& x, const Tensor& table, const int64_t* first) {
  const Shape& shape = x.shape();
  Require(shape.rank() == 3 && table.shape().rank() == 2 && table.shape()[0] >= shape[1] &&
              table.shape()[1] == shape[2],
          "cannot add the positions {} to the sequences {}", table.shape(), shape);
  return Apply<AddPositionsOp>({x, table}, shape, first);
}

}  // namespace singa::ops
