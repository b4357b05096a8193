#pragma once

// Runs ONNX's nodes as ops. On the tensors of Layer::Define that adds to the net, and on any others
// it computes at once, which is also how arithmetic on shapes and constants is folded.

#include <map>
#include <memory>
#include <string>

#include "ops/onnx/graph.h"
#include "singa/core/tensor.h"

namespace singa::onnx {

/// A tensor of a graph. Its elements are floats, whatever ONNX's type for them is.
struct Value {
  Tensor tensor;
  int64_t type = kFloatType;
  /// Whether it depends only on constants and shapes. It is then on the CPU, and has its values.
  bool known = false;
};

/// Returns the names of all the operators that can be run.
Names KnownOperators();

class Interpreter {
 public:
  /// What is not known is computed on `device`, or without one on the CPU.
  explicit Interpreter(int64_t opset, std::shared_ptr<Device> device = nullptr);

  /// Returns a known value.
  Value Hold(const Constant& constant) const;
  /// Adds the node's outputs to `values`. Throws InputError, with what singa lacks.
  void Run(const Operation& node);

  std::map<std::string, Value> values;

 private:
  int64_t opset_;
  std::shared_ptr<Device> host_, device_;
};

}  // namespace singa::onnx
