#pragma once

// Running a whole graph on the CPU, outside any net.

#include "ops/onnx/interpreter.h"

namespace singa::onnx {

using Tensors = std::map<std::string, Constant>;

/// What one run shows of a tensor.
struct Fact {
  Shape shape;
  int64_t type = kFloatType;
  Floats known = {};  ///< Its values, if it has few and they do not depend on those of the inputs.
};
using Facts = std::map<std::string, Fact>;

/// Returns whether a constant that is not trained is small enough to be written into a job. Any
/// other has no values while the net is built.
inline bool StaysInJob(const Constant& constant) {
  return constant.size() <= (IsRealType(constant.type) ? 256 : 16384);
}

/// Returns the outputs. Throws one InputError that lists all the operators which singa lacks.
std::vector<Constant> Evaluate(const Graph& graph, const Tensors& inputs);
/// The same without computing, for inputs that need no values.
Facts TraceShapes(const Graph& graph, const Tensors& inputs);

/// Returns the same numbers for the same arguments: 0 or 1 for integers, and otherwise from -1, or
/// if `positive` from 0, to 1.
Constant RandomInput(const Port& port, uint64_t draw = 0, bool positive = false);

/// Two ways to compute a result may differ so much, as they take other kernels.
inline constexpr double kRounding = 1e-3;
bool HasNan(std::span<const float> values);
/// Returns the largest difference, relative to the largest finite value. Two NaNs are equal.
double Difference(std::span<const float> found, std::span<const float> wanted);

}  // namespace singa::onnx
