#include "ops/index/positions.h"

#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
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

  OpMemory Prepare(const OpContext& /*context*/) override {
    return {.reads_inputs = 0,
            .reads_outputs = false,
            .output = OpMemory::Output::kInPlace,
            .grad_in_place = 0};
  }
  void Forward(const OpContext& context) override {
    ForEachRun(context, [&](const auto& tokens, const auto& rows) {
      Binary(Plus{}, tokens(context.input()), rows(context.input(1)), {tokens(context.output())});
    });
  }
  void Backward(const OpContext& context) override {
    if (const Sink table = context.input_grad(1)) {
      if (!table.adds()) Fill(table.tensor, 0);
      ForEachRun(context, [&](const auto& tokens, const auto& rows) {
        Copy(tokens(context.output_grad()), {rows(table.tensor), Write::kAdd});
      });
    }
    Copy(context.output_grad(), context.input_grad());
  }
  onnx::Names Export(onnx::Writer& out) const override {
    const std::string rows = out.Add(
        "Slice", {out.Input(1), out.List({skipped_}), out.List({skipped_ + out.InputShape()[1]})});
    return {out.Add("Add", {out.Input(), rows})};
  }

 private:
  /// For each run of consecutive positions, calls `visit` with two functions, which cut that run
  /// from the sequences and from the table.
  template <typename Visit>
  void ForEachRun(const OpContext& context, const Visit& visit) const {
    const Packing::Segment all{.end = context.input_shape()[1],
                               .position = first_ != nullptr ? *first_ : 0};
    for (const Packing::Segment& run :
         context.packing != nullptr ? std::span(context.packing->segments) : std::span(&all, 1)) {
      visit([&](const Tensor& x) { return x.Slice(1, run.begin, run.end); },
            [&](const Tensor& table) {
              return table.Slice(0, skipped_ + run.position, skipped_ + run.position + run.size());
            });
    }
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
