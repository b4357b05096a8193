#pragma once

// Building the graph of a model that is exported. Tensors go by their names.

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "io/formats/safetensors.h"
#include "onnx/graph.h"
#include "singa/net/layer.h"

namespace singa::onnx {

class GraphWriter {
 public:
  /// The first with LayerNormalization.
  static constexpr int64_t kOpset = 17;

  /// `weights` must outlive it.
  explicit GraphWriter(const io::TensorFile& weights);

  Graph& graph() { return graph_; }
  /// `wanted`, or that with a number if it is taken.
  std::string Claim(const std::string& wanted);

  /// What follows is about this layer, and is named after it.
  void Begin(const Layer& layer) { layer_ = &layer; }
  const Layer& layer() const { return *layer_; }
  const LayerProto& proto() const { return layer_->ToProto(); }
  const std::string& Input(size_t index = 0) const;
  const Shape& InputShape(size_t index = 0) const;
  Names Inputs() const;
  /// Says which tensors are the layer's outputs.
  void End(Names outputs) { outputs_[layer_] = std::move(outputs); }

  /// Adds a node, and returns its output.
  std::string Add(const std::string& type, Names inputs, Attributes attributes = {});
  Names AddWithOutputs(size_t count, const std::string& type, Names inputs,
                       Attributes attributes = {});

  std::string Hold(Constant constant, std::string_view role = "constant");
  std::string Real(float value) { return Hold(Constant::Of({}, {value})); }
  std::string Integer(int64_t value) { return Hold(Constant::OfIntegers({}, {value})); }
  std::string List(const Ints& values);

  bool HasParam(std::string_view role) const;
  /// Throws InputError if the model has no values that fit.
  Constant ValuesOf(std::string_view role) const;
  /// The layers that share a parameter share its tensor.
  std::string Param(std::string_view role);

  /// `shape` includes the batch, whose size stays free.
  std::string Reshape(const std::string& x, const Shape& shape);
  /// The first input, reshaped if it has another shape.
  std::string InputAs(const Shape& shape);
  std::string FlatInput();
  std::string Transpose(const std::string& x, Ints order);
  std::string Cast(const std::string& x, int64_t type);
  /// x W^T + b along the last of `rank` axes, or with `transposed` x W + b. A bias that the layer
  /// lacks is left out.
  std::string Affine(const std::string& x, size_t rank, std::string_view weight,
                     std::string_view bias, bool transposed = false);

 private:
  const singa::Param* Find(std::string_view role) const;

  const io::TensorFile& weights_;
  Graph graph_;
  const Layer* layer_ = nullptr;
  std::set<std::string> taken_;
  std::map<const Layer*, Names> outputs_;
  std::map<std::string, std::string> params_;  // Their tensors, by their names in the model.
};

/// Each writes the current layer if it is of its family, and returns its outputs. Otherwise none.
Names WritePlainLayer(GraphWriter& out);
Names WriteImageLayer(GraphWriter& out);
Names WriteSequenceLayer(GraphWriter& out);

}  // namespace singa::onnx
