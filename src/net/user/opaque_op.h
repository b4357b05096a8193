#pragma once

#include <utility>
#include <vector>

#include "core/host_mirror.h"
#include "graph/op_graph.h"
#include "ops/eager/tape.h"
#include "singa/net/layer.h"

namespace singa {

/// The one node of a layer that has a ComputeFeature. Its inputs are the layer's sources,
/// parameters and tallies. Around the layer's calls it lends temporaries, records the forward pass
/// for a derived gradient, keeps the workers' statistics alike, and on a GPU mirrors what the host
/// touches.
///
/// The layer's code runs in every step that is not a replay, so it may branch and keep state.
class OpaqueOp final : public ops::Op {
 public:
  explicit OpaqueOp(Layer& layer) : layer_(layer) {}

  /// Calls the layer's Setup, and adds its node.
  static void Define(Layer& layer);

  ops::OpTraits traits() const override;
  ops::Format InputFormat(size_t input, ops::Format offered, ops::Format own) const override;
  bool PassesGradient(size_t input) const override;
  ops::OpMemory Prepare(const ops::OpContext& context) override;
  ops::OpMemory EstimateMemory(const ops::OpContext& /*context*/) override { return {}; }
  void Forward(const ops::OpContext& context) override;
  void Backward(const ops::OpContext& context) override;
  onnx::Names Export(onnx::Writer& /*out*/) const override { return {}; }

  // For the layer.

  /// Throws InputError during Setup.
  graph::Node& node() const;
  /// Returns that of a source.
  const graph::Edge& edge(size_t source) const;
  /// An answer during Setup holds, whatever the layer's readers turn out to need.
  DType dtype();
  /// Notes that the layer has asked for that value's gradient.
  void NoteGradientOf(const graph::Value& value);
  /// For a ComputeGradient that is not overridden.
  void DeriveGradient();

 private:
  template <typename Pass>
  void Run(ops::Tape* tape, const Pass& pass);
  void StartTape();
  void NoteStatistics();
  void MergeStatistics();
  /// Throws InputError if a loss's own ComputeGradient has left out a source after the first.
  void RequireTargetGradients() const;

  Layer& layer_;
  graph::Node* node_ = nullptr;
  MemoryUse memory_;
  std::optional<DType> promised_dtype_;
  HostMirror mirror_;
  ops::Tape tape_;
  std::vector<std::pair<Tensor, Tensor>> statistics_;  // Each with its value before the pass.
  std::vector<bool> gradients_seen_;                   // For each source, in this backward pass.
  bool derives_ = true;                                // Until a backward pass shows otherwise.
  bool recorded_ = false;
  bool noticed_ = false;
};

}  // namespace singa
