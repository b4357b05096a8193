#pragma once

#include <functional>
#include <map>
#include <set>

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

  /// `weights` must outlive it.
  explicit NetExporter(const io::TensorFile& weights) : weights_(weights) {}

  using Writer::Claim;
  using Writer::graph;

  /// Returns the first output of `result`. The net must not be fused. Throws InputError, which
  /// names the layers that have no ONNX form.
  std::string Export(const NeuralNet& net, const Layer& result, const WriteInput& write_input);
  /// Whether the graph fits only the batch size of the net.
  bool fixes_batch() const { return fixes_batch_; }

  const ops::OpContext& op() const override { return node_->context; }
  std::string Input(size_t index) override;
  Constant ValuesOf(size_t index) const override;
  void FixFirstAxis() override;

 private:
  /// Returns false if the node has no ONNX form.
  bool ExportNode(const graph::Node& node);
  void FollowBatchAxis(const graph::Node& node);

  const io::TensorFile& weights_;
  const graph::Node* node_ = nullptr;
  std::map<const graph::Value*, std::string> names_;
  std::map<const graph::Value*, const Param*> params_;
  std::map<std::string, std::string> initializers_;  // By their parameters' names in the model.
  std::set<const graph::Value*> batched_;            // What depends on an input.
  std::set<const graph::Value*> moved_;  // Of those, what has the batch on a later axis.
  int64_t batch_size_ = 0;
  bool fixes_batch_ = false;
};

}  // namespace singa::onnx
