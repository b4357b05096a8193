#include "ops/onnx/interpreter.h"

#include <algorithm>
#include <cmath>

#include "ops/kernels/entry.h"
#include "ops/onnx/operators.h"

namespace singa::onnx {
namespace {

const std::map<std::string, Operator>& OperatorTable() {
  static const std::map<std::string, Operator> table = [] {
    std::map<std::string, Operator> all;
    for (const auto kind :
         {ElementwiseOperators, IndexingOperators, NeuronOperators, ReducingOperators,
          SequenceOperators, ShapeOperators, SlidingOperators}) {
      for (const Operator& row : kind()) all.emplace(row.name, row);
    }
    return all;
  }();
  return table;
}

/// Gives the result of arithmetic the values that its type of integers would hold.
Tensor AsIntegers(const Value& y) {
  // The least value and the number of values of uint8, int8, uint16 and int16.
  const std::map<int64_t, std::pair<double, double>> narrow = {
      {2, {0, 256}}, {3, {-128, 256}}, {4, {0, 65536}}, {5, {-32768, 65536}}};
  if (const auto found = narrow.find(y.type); found != narrow.end()) {
    const auto [least, count] = found->second;
    return y.tensor - Floor((y.tensor - least) / count) * count;
  }
  // One that may have been rounded becomes NaN, which is no id and no number.
  if (!y.known) return Where(Less(Abs(y.tensor), ops::kExactFloats), y.tensor, NAN);
  // Still larger ones only stand for the end of an axis.
  const auto is_rounded = [](float value) {
    return std::fabs(value) > static_cast<float>(ops::kExactFloats) && std::fabs(value) < 0x1p31F;
  };
  Require(std::ranges::none_of(y.tensor.ToVector(), is_rounded),
          "it computes an integer beyond 2^24, which singa would round");
  return y.tensor;
}

}  // namespace

Names KnownOperators() {
  Names names;
  for (const auto& entry : OperatorTable()) names.push_back(entry.first);
  return names;
}

Ints Sequence(int64_t count, int64_t first, int64_t step) {
  Require(count <= ops::kExactFloats, "it counts to {}, and singa to at most 2^24", count);
  Ints numbers(std::max<int64_t>(count, 0));
  for (int64_t i = 0; i < count; ++i) numbers[i] = first + i * step;
  return numbers;
}

const Shape& Step::shape(size_t input) const {
  Require(Has(input), "it lacks its input {}", input + 1);
  return inputs[input].tensor.shape();
}

Tensor Step::operator[](size_t input) const {
  const Shape& sizes = shape(input);
  const Tensor& x = inputs[input].tensor;
  return x.device() == device ? x : Make(sizes, x.ToVector());
}

Floats Step::Reals(size_t input) const {
  shape(input);
  Require(IsKnown(input), "its input \"{}\" decides a shape, and so must be a constant",
          node.inputs[input]);
  return inputs[input].tensor.ToVector();
}

Ints Step::Integers(size_t input) const {
  Ints numbers;
  for (const float value : Reals(input))
    numbers.push_back(static_cast<int64_t>(std::fmin(std::fmax(value, -0x1p40F), 0x1p40F)));
  return numbers;
}

int64_t Step::Integer(size_t input) const {
  Require(shape(input).elements() == 1, "its input {} is {}, and must be one number", input + 1,
          shape(input));
  return Integers(input).front();
}

Ints Step::List(const std::string& attribute, size_t input) const {
  return Has(input) ? Integers(input) : node.Get(attribute, Ints());
}

void Step::Refuse(const std::string& attribute) const {
  const auto given = node.attributes.find(attribute);
  const auto is = [&](const Attribute& value) { return given->second == value; };
  Require(
      given == node.attributes.end() || is(int64_t{0}) || is(Ints{0}) || is(0.0F) || is(Floats{0}),
      "singa lacks its attribute {}", attribute);
}

Tensor Step::Make(const Shape& shape, const Floats& values) const {
  return Tensor::FromValues(shape, values, device);
}

Tensor Step::Make(const Ints& values) const {
  return Make({std::ssize(values)}, {values.begin(), values.end()});
}

Interpreter::Interpreter(int64_t opset, std::shared_ptr<Device> device)
    : opset_(opset),
      host_(device && !device->asynchronous()
                ? device
                : Device::Open({.name = "cpu", .threads = device ? 1 : 0})),
      device_(device ? std::move(device) : host_) {}

Value Interpreter::Hold(const Constant& constant) const {
  const Floats widened(constant.integers.begin(), constant.integers.end());
  return {Tensor::FromValues(ShapeOf(constant.shape), widened.empty() ? constant.reals : widened,
                             host_),
          constant.type, true};
}

void Interpreter::Run(const Operation& node) {
  const auto row = OperatorTable().find(node.type);
  Require(row != OperatorTable().end() && !node.outputs.empty(), "singa has no such operator");
  const Result result = row->second.result;
  Step step{node, opset_, {}, {}, {}};
  bool known = result != Result::kRandom;
  for (const std::string& name : node.inputs) {
    Require(name.empty() || values.contains(name), "no node before it makes its input \"{}\"",
            name);
    step.inputs.push_back(name.empty() ? Value{.known = true} : values.at(name));
    known = known && (step.inputs.back().known || result == Result::kOfShape);
  }
  step.device = known ? host_ : device_;
  int64_t type = step.inputs.empty() ? kFloatType : step.inputs.front().type;
  if (result == Result::kIndices || result == Result::kOfShape) type = kInt64Type;
  step.outputs.assign(node.outputs.size(), {{}, result == Result::kBool ? kBoolType : type, known});
  Value& first = step.outputs.front();
  first.tensor = row->second.run(step);
  const bool widens =
      node.type.starts_with("Cast") && !IsRealType(type) && first.type >= kInt32Type;
  if (result == Result::kArithmetic && !IsRealType(first.type) && first.type != kBoolType &&
      !widens)
    first.tensor = AsIntegers(first);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!step.Wants(i)) continue;
    Require(step.outputs[i].tensor.defined(), "singa does not compute its output {}", i + 1);
    Require(values.emplace(node.outputs[i], step.outputs[i]).second,
            "its output \"{}\" has the name of another tensor", node.outputs[i]);
  }
}

}  // namespace singa::onnx
