#pragma once

// The steps that turn a NetProto into a net that runs, in their order. Each has a file of its own,
// and throws FieldError with a path within the NetProto.

#include <array>
#include <string>
#include <vector>

#include "core/check.h"
#include "data/phase.h"
#include "net/layer_registry.h"
#include "net/layer_state.h"
#include "net/net_setup.h"

namespace singa {

/// A layer's source, before any layer exists.
struct SourceName {
  std::string layer;   ///< Its full name.
  std::string output;  ///< What was written after a colon.
  std::string origin;  ///< The path of the field that named it.
};

/// A layer outside any block, with its full name in `proto`.
struct LayerSpec {
  LayerProto proto = {};
  LayerPlace place;
  std::vector<SourceName> sources = {};
  bool phased = false;  ///< It, or a block around it, is only in some phases.
  /// Names the copy of a block with `recompute` that it is in. Otherwise it is empty.
  std::string segment = {};

  // Partition fills these in.
  LayerPart part = {};
  std::optional<std::vector<Shape>> due_outputs = {};
  std::string alias = {};              ///< Tells two instances of an input apart.
  std::optional<LayerKind> kind = {};  ///< Of a bridge or a prediction, which no job can name.

  /// What its readers call it.
  const std::string& key() const { return alias.empty() ? proto.name() : alias; }
};

using LayerSpecs = std::vector<LayerSpec>;

inline constexpr size_t kMaxLayers = 100000;

/// Gives each unnamed layer its type and a count, such as "convolution2".
void NameLayers(NetProto& net);

/// Whether the layer reads a data set.
bool IsInput(const LayerProto& layer);
/// Whether it writes the net's results, or feeds them back, and so must see all batches in order.
bool IsOutput(const LayerProto& layer);
/// Whether it is a block that adds its input to its output.
bool IsResidual(const LayerProto& layer);
/// Whether the net has inputs, but none for training.
bool IsOnlyEvaluated(const NetProto& net);

/// Whether the job has data of its own for validation or testing. `asked` says that the job asks
/// for that evaluation in so many words.
bool HasOwnData(const NetProto& net, NetPhase phase, bool asked);

/// Whether the phase's net has this layer. A phase without inputs borrows another's.
class PhaseFilter {
 public:
  PhaseFilter(const NetProto& net, NetPhase phase);
  bool operator()(const LayerProto& layer) const;

 private:
  Phase phase_, input_phase_;
};

/// Selects the phase's layers, unfolds blocks, and finds what each layer reads.
LayerSpecs ExpandBlocks(const NetProto& net, NetPhase phase);

/// Returns the layer that each name stands for, which for a block is the one with its result.
std::vector<std::string> ResolveLayerNames(const NetProto& net, NetPhase phase,
                                           std::span<const std::string> names);
/// The name of the layer's parameter of that place and role.
std::string ParamNameOf(const LayerProto& layer, int index, std::string_view role);

/// Gives layers the `param` blocks of the training layers of their names.
void InheritParamBlocks(const LayerSpecs& training, LayerSpecs& specs);

/// Calls each LayerKind::rewrite_net that a layer has, once.
void RewriteByLayers(LayerSpecs& specs);

/// Replaces layers by their copies in time. `length` is that of a layer that gives none.
void Unroll(LayerSpecs& specs, int64_t length);

/// Puts inputs first and every layer after its sources, and otherwise keeps the job's order.
void SortLayers(LayerSpecs& specs);

/// Hands the parts of each slice, in order, to the references that do not name one.
void DealSlices(LayerSpecs& specs);

/// Takes out each batch norm that alone reads a convolution or an inner product, which gets a bias.
/// Whoever loads the weights must then fold them. The layers in `results` are left as they are.
std::vector<Fold> FoldBatchNorms(LayerSpecs& specs, std::span<const std::string> results);

/// Returns the weightiest loss, and the last of equals. Without a loss, it is the last layer that
/// computes.
size_t FindMainLayer(const LayerSpecs& specs);

/// Keeps what the layers in `results` need, or if there are none the main layer, which then comes
/// last. A loss among them puts out its first source instead, with scores as probabilities.
void PruneForPrediction(LayerSpecs& specs, std::span<const std::string> results);

/// Decides how the workers share each layer of a net whose options have a `partitioning`. Null if
/// they only share the samples.
std::shared_ptr<const PartitionPlan> PlanPartition(const NetProto& net, const NetSetup& options);

/// Leaves that worker's layers, with bridges to those of the others.
void Partition(LayerSpecs& specs, const PartitionPlan& plan, int worker);

/// Creates and connects the layers, each of which adds its nodes to the graph.
OwnedLayers Instantiate(const LayerSpecs& specs, const NetContext& context, graph::OpGraph& graph);

/// Connects each layer's parameters to their owners, which the first net creates.
void BindParams(const OwnedLayers& layers, const NetSetup& options);

/// The same for a partitioned net, whose first gives the worker its share of the owners.
void BindShares(const OwnedLayers& layers, const PartitionPlan& plan, const NetSetup& options);

/// Runs the passes of graph/passes.h that need no plans. A layer that is fused is taken out.
void CompleteGraph(OwnedLayers& layers, graph::OpGraph& graph, const NetSetup& options);

/// Makes the ops' plans, and gives every tensor a place in one arena. Returns the arena's size. For
/// a net that has only shapes, it only estimates each node's memory.
size_t PrepareGraph(const OwnedLayers& layers, graph::OpGraph& graph, const NetSetup& options);

/// Runs `work`, blaming its errors on the layer.
template <typename Work>
decltype(auto) WithinLayer(std::string_view origin, std::string_view name, Work&& work) {
  return WithinField(origin, fmt::format("layer \"{}\": ", name), std::forward<Work>(work));
}

}  // namespace singa
