#include "net/input/input_field.h"

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "data/fields.h"
#include "net/layer_tracer.h"
#include "ops/callbacks.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/entry.h"

namespace singa {

void InputField::Define(Graph& graph, int64_t rows) {
  const NetSetup& options = input_.state().context->options;
  const Shape shape = spec_.shape.Batch(rows);
  if (!options.shapes_only) {
    values_ = Tensor::Empty(shape, options.device, data::DTypeOf(spec_));
    if (spec_.varies) lengths_ = Tensor::Empty({rows}, options.device);
  }
  const auto add_copy = [&](const Shape& of, const Tensor& resident) {
    graph.AddOutput(ops::Produce(of, [&resident](const Tensor& y) { ops::Copy(resident, {y}); }));
  };
  output_ = input_.num_outputs();
  if (spec_.integer) {
    LayerTracer::Of(input_, "Define").AddIntegerOutput(shape, values_);
  } else {
    add_copy(shape, values_);
  }
  if (spec_.varies) add_copy({rows}, lengths_);
}

Tensor InputField::StepValuesFor(const Layer& reader, int64_t step_rows) {
  const Shape shape = spec_.shape.Batch(step_rows);
  if (values_.defined() && !step_values_.defined())
    step_values_ = Tensor::Empty(shape, values_.device(), values_.dtype());
  return LayerTracer::Of(reader, "StepValuesFor")
      .AddFixed(shape, step_values_, data::DTypeOf(spec_));
}

void InputField::LoadStep(const data::Loader::FieldBatch& step) const {
  if (step_values_.defined()) step_values_.Upload(step.values);
}

void InputField::LoadRows(const data::Loader::FieldBatch& step, int64_t first_row) const {
  Feed(std::span(step.values).subspan(first_row * data::BytesOf(spec_), values_.bytes()),
       std::span(step.lengths).subspan(first_row, values_.shape()[0]));
}

void InputField::Feed(std::span<const std::byte> values, std::span<const float> lengths) const {
  const bool widened =
      std::ranges::any_of(input_.state().output(output_).readers, &graph::Node::widens);
  for (size_t at = 0; widened && at < values.size(); at += sizeof(int64_t)) {
    int64_t value = 0;
    std::memcpy(&value, &values[at], sizeof(value));
    if (value >= -ops::kExactFloats && value <= ops::kExactFloats) continue;
    Fail(
        "\"{}\" has the integer {}, which a layer would round to float32; only an embedding that "
        "reads the field itself takes more than {}",
        name(), value, ops::kExactFloats);
  }
  if (spec_.varies) lengths_.Upload(std::as_bytes(lengths));
  if (packed_.empty()) {
    values_.Upload(values);
    return;
  }
  int64_t used = 0;
  for (size_t row = 0; row < lengths.size(); ++row) {
    const size_t bytes = data::BytesOf(spec_, static_cast<int64_t>(lengths[row]));
    std::memcpy(&packed_[used], &values[row * data::BytesOf(spec_)], bytes);
    used += static_cast<int64_t>(bytes);
  }
  const auto with_filler = static_cast<int64_t>(data::BytesOf(spec_, packing_->positions.size()));
  std::fill(packed_.begin() + used, packed_.begin() + with_filler, std::byte{0});
  values_.Carve(0, {with_filler}, DType::kUInt8).Upload(std::span(packed_).first(with_filler));
}

}  // namespace singa
