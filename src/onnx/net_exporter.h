#pragma once

#include <functional>
#include <map>

#include "graph/op_graph.h"
#include "io/formats/safetensors.h"
#include "ops/onnx/writer.h"
#include "singa/net/neural_net.h"

namespace singa::onnx {

/// Writes the ONNX form of each op that a net's result depends on.
class NetExporter final : public Writer {
 public:
  /// Adds that output of an input layer to the graph, and returns it.
  using WriteInput = std::function<std::string(const Layer&, size_t)>;

  /// `weights` must outlive it. Without `with_weights`, the graph has only their names.
  NetExporter(const io::TensorFile& weights, bool with_weights)
      : weights_(weights), with_weights_(with_weights) {}

  using Writer::Claim;
  using Writer::graph;

  /// Returns the first output of `result`. The net must not be fused. Throws InputError, which
  /// names the layers that have no ONNX form.
  std::string Export(const NeuralNet& net, const Layer& result, const WriteInput& write_input);

  const ops::OpContext& op() const override { return node_->context; }
  std::string Input(size_t index) override;

 private:
  /// Returns the values of an input that is a parameter or a constant.
  Constant ValuesOf(size_t index) const;
  /// Returns false if the node has no ONNX form.
  bool ExportNode(const graph::Node& node);

  const io::TensorFile& weights_;
  const bool with_weights_;
  const graph::Node* node_ = nullptr;
  std::map<const graph::Value*, std::string> names_;
  std::map<const graph::Value*, const Param*> params_;
  std::map<std::string, std::string> initializers_;  // By their parameters' names in the model.
};

/// Has a graph that was written for so many rows take any number, by what differs in `twin`, which
/// is for one more. Returns false, and leaves it half done, if that is more than sizes and repeats.
bool TakeAnyBatch(const Graph& twin, int64_t rows, Graph& graph);

}  // namespace singa::onnx
