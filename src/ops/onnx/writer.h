#pragma once

// Building the graph of a model that is exported. Tensors go by their names.

#include <set>
#include <string>
#include <string_view>

#include "ops/onnx/graph.h"
#include "ops/op.h"

namespace singa::onnx {

/// What an op's Export writes to. The exporter derives from it, and moves it from op to op. An op
/// writes its sizes as they are, and the exporter finds those that follow the batch.
class Writer {
 public:
  /// The first with LayerNormalization.
  static constexpr int64_t kOpset = 17;

  Writer() { graph_.opset = kOpset; }
  virtual ~Writer() = default;

  /// The shapes of the op's inputs and outputs.
  virtual const ops::OpContext& op() const = 0;
  const Shape& InputShape(size_t index = 0) const { return op().input_shape(index); }
  const Shape& OutputShape() const { return op().output_shape(); }
  size_t num_inputs() const { return op().inputs.size(); }

  /// Returns the name of an input, which is added to the graph if it is a parameter or a constant.
  virtual std::string Input(size_t index = 0) = 0;
  Names Inputs();

  /// Adds a node, and returns its output.
  std::string Add(const std::string& type, Names inputs, Attributes attributes = {});
  Names AddWithOutputs(size_t count, const std::string& type, Names inputs,
                       Attributes attributes = {});

  std::string Hold(Constant constant, std::string_view role = "constant");
  std::string Real(float value) { return Hold(Constant::Of({}, {value})); }
  std::string Integer(int64_t value) { return Hold(Constant::OfIntegers({}, {value})); }
  std::string List(const Ints& values);
  /// Returns `first` and the whole numbers after it, as floats of that shape.
  std::string Positions(const Ints& shape, int64_t first = 0);

  std::string Reshape(const std::string& x, const Shape& shape);
  /// Returns that input with all axes but the first merged.
  std::string FlatInput(size_t index = 0);
  std::string Transpose(const std::string& x, Ints order);
  std::string Cast(const std::string& x, int64_t type);
  /// Returns x W^T + b along the last of `rank` axes, or with `transposed` x W + b. An empty `bias`
  /// is left out.
  std::string Affine(const std::string& x, size_t rank, const std::string& weight,
                     const std::string& bias, bool transposed = false);

 protected:
  Graph& graph() { return graph_; }
  /// Returns `wanted`, or that with a number if it is taken.
  std::string Claim(const std::string& wanted);
  /// Names what follows after that layer.
  void BeginLayer(const std::string& name) { layer_ = name; }

 private:
  Graph graph_;
  std::string layer_;
  std::set<std::string> taken_;
};

}  // namespace singa::onnx
