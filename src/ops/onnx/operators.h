#pragma once

// The table of ONNX's operators. Each kind of them has its rows in a file of its own.

#include <vector>

#include "ops/elementwise/copy.h"
#include "ops/onnx/interpreter.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa::onnx {

/// One node, as it is run. All its functions throw InputError.
struct Step {
  const Operation& node;
  int64_t opset;
  std::shared_ptr<Device> device;
  std::vector<Value> inputs;  ///< One that is left out has no tensor.
  /// An operator may set those after the first, and the type of any.
  std::vector<Value> outputs;

  bool Has(size_t input) const { return input < inputs.size() && inputs[input].tensor.defined(); }
  bool IsKnown(size_t input) const { return Has(input) && inputs[input].known; }
  bool Wants(size_t output) const {
    return output < outputs.size() && !node.outputs[output].empty();
  }
  Tensor operator[](size_t input) const;
  Tensor Optional(size_t input) const { return Has(input) ? (*this)[input] : Tensor(); }
  const Shape& shape(size_t input = 0) const;
  int rank() const { return static_cast<int>(shape().rank()); }
  /// Returns an axis of the first input, as counted from the front.
  int AxisAt(int64_t axis) const { return static_cast<int>(AxisOf(axis, shape().rank())); }
  int Axis(int64_t fallback) const { return AxisAt(node.Int("axis", fallback)); }

  /// These three return the values of an input, which must be known.
  Floats Reals(size_t input) const;
  Ints Integers(size_t input) const;
  int64_t Integer(size_t input) const;
  /// Returns the attribute, or else the input that it has become in later operator sets, if any.
  Ints List(const std::string& attribute, size_t input) const;
  /// Throws unless the node leaves that attribute out, or gives it as 0.
  void Refuse(const std::string& attribute) const;

  Tensor Make(const Shape& shape, const Floats& values) const;
  Tensor Make(const Ints& values) const;
};

struct Operator {
  enum class Result : uint8_t {
    kAsInput,
    kArithmetic,  ///< The same, but integers are cut off, and may overflow.
    kBool,
    kIndices,
    kOfShape,  ///< It reads only its input's shape, so it is known.
    kRandom,
  };

  const char* name;
  /// Returns the first output.
  Tensor (*run)(Step& step);
  Result result = Result::kAsInput;
};

using Operators = std::vector<Operator>;
using Result = Operator::Result;

Operators ElementwiseOperators();
Operators IndexingOperators();
Operators NeuronOperators();
Operators ReducingOperators();
Operators SequenceOperators();
Operators ShapeOperators();
Operators SlidingOperators();

inline Shape ShapeOf(const Ints& sizes) { return Shape(std::span(sizes)); }
/// Returns `count` numbers from `first` on.
Ints Sequence(int64_t count, int64_t first = 0, int64_t step = 1);
/// Rounds towards zero.
inline Tensor Truncate(const Tensor& x) { return Sign(x) * Floor(Abs(x)); }
/// The same if the node's first input has integers.
inline Tensor CutOff(const Step& s, const Tensor& y) {
  return IsRealType(s.inputs[0].type) ? y : Truncate(y);
}
/// Returns a vector in a shape that broadcasts along that axis of a tensor of that rank.
inline Tensor AlongAxis(const Tensor& vector, size_t axis, size_t rank) {
  return Reshape(vector, ops::WithSize(ShapeOf(Ints(rank - axis, 1)), 0, vector.size()));
}

}  // namespace singa::onnx
