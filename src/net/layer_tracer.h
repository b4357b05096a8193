#pragma once

#include <functional>
#include <map>
#include <set>

#include "net/layer_state.h"
#include "ops/apply.h"

namespace singa {

/// Turns the calls that a layer's Define makes on symbolic tensors into nodes of its subgraph.
class LayerTracer final : public ops::Tracer {
 public:
  /// It takes the arguments of Layer::DeclareSubLayer.
  using AddSubLayer = std::function<void(const std::string&, const std::vector<size_t>&)>;

  /// Calls the layer's Define, which must be connected to its sources. Throws InputError.
  static void Define(Layer& layer, graph::OpGraph& graph, AddSubLayer add_sublayer);
  /// Returns the tracer of a layer. Throws InputError, which names `call`, unless it is being
  /// defined.
  static LayerTracer& Of(const Layer& layer, std::string_view call);

  std::vector<Tensor> AddNode(std::shared_ptr<ops::Op> op, std::span<const Tensor> inputs,
                              std::span<const Shape> outputs) override;

  Layer& layer() const { return layer_; }
  graph::OpGraph& graph() const { return graph_; }
  const AddSubLayer& add_sublayer() const { return add_sublayer_; }

  /// Returns a new symbolic tensor that stands for the value.
  Tensor SymbolOf(graph::Value& value);
  Tensor Input(size_t index);
  /// Returns a symbol for row-major values that the net owns, and that may change between passes.
  /// `memory` is undefined in a net that has only shapes.
  Tensor AddFixed(const Shape& shape, const Tensor& memory, DType dtype = DType::kFloat32);
  /// Makes such values of int64 the layer's next output.
  void AddIntegerOutput(const Shape& shape, const Tensor& memory);
  /// Returns the tally of the layer's metric of that name, which it declares if there is none.
  Tensor AddTally(const std::string& name);
  void AddOutput(const Tensor& value);

 private:
  LayerTracer(Layer& layer, graph::OpGraph& graph, AddSubLayer add_sublayer)
      : layer_(layer), graph_(graph), add_sublayer_(std::move(add_sublayer)) {}

  graph::Value& ValueOf(const Tensor& tensor);

  Layer& layer_;
  graph::OpGraph& graph_;
  AddSubLayer add_sublayer_;
  std::map<const void*, std::pair<Tensor, graph::Value*>> symbols_;  // By their storage.
  std::set<const graph::Value*> batched_;                            // What depends on an input.
};

/// Adds a metric to a layer, and returns its index. Throws InputError for a name that it cannot
/// have.
size_t AddMetricSlot(LayerState& state, const std::string& name);
/// Throws InputError unless the values of that metric have so many rows.
void RequireRowForEachSample(const std::string& metric, const Tensor& values, int64_t rows);

}  // namespace singa
