#pragma once

// What the net knows about each layer. The passes in net/passes fill it in.

#include <memory>
#include <string>
#include <vector>

#include "graph/op_graph.h"
#include "net/layer_registry.h"
#include "net/net_setup.h"
#include "ops/layer_scope.h"
#include "singa/job.pb.h"
#include "singa/net/layer.h"

namespace singa {

class InputField;
class LayerTracer;
class OpaqueOp;
class PartitionPlan;
namespace ops {
class Temporaries;
}

/// A batch norm that has become part of the layer before it, by the names of their parameters.
struct Fold {
  std::string weight, bias;
  bool had_bias = false;
  bool transposed = false;  ///< Whether the weight's last axis is that of the channels.
  std::string scale, shift, mean, variance;
  float epsilon = 0;
};

/// A low-rank adapter, by the names of its parameters. It adds `scale` * up * down to the weight.
struct Adapter {
  std::string weight, down, up;
  bool transposed = false;  ///< Whether the weight is [inputs, outputs].
  float scale = 1;
};

/// What the layers of one net share.
struct NetContext {
  NetSetup options;
  /// int64 [2, 2]: LayerState::clock for a layer that has this worker's rows, and for one with all.
  Tensor clocks;
  BatchPosition position;  ///< Of the resident batch.
  /// Null unless the net is partitioned.
  std::shared_ptr<const PartitionPlan> plan;
  /// For the eager operations of opaque layers.
  std::shared_ptr<ops::Temporaries> temporaries;
  std::vector<Fold> folds;
  /// Whether its net has switched to the layers of another batch size.
  bool idle = false;
  /// The layer whose pass is running, if any.
  mutable const Layer* running = nullptr;
};

/// What a layer is of one in the whole net.
struct LayerPart {
  PartitionType type = PartitionType::kSamples;
  /// With kFeatures: how many units the layer has, and which of them are this instance's.
  int64_t units = 1;
  Interval own = {0, 1};
  /// Its counterpart in the whole net. Null for a layer that the net has added, and unless the net
  /// is partitioned.
  const Layer* whole = nullptr;
  /// For an input: no layer of this worker reads the samples.
  bool only_labels = false;

  /// Returns those of `count` features that this instance computes.
  Interval OwnFeatures(int64_t count) const;
};

/// Where a layer stands in its job.
struct LayerPlace {
  std::string origin;  ///< The path of the layer in the NetProto as written.
  /// The paths of the blocks around it, or around its original, innermost first and ending with "".
  /// The names of parameters that it writes are looked up in them.
  std::vector<std::string> scopes = {};
  std::optional<int64_t> time = {};             ///< Which copy of an unrolled layer it is.
  std::optional<int> block_partition_dim = {};  ///< That of a block around it.
  std::string original = {};  ///< The layer whose parameters it has through `same_as`, if any.
  float lr_scale = 1;         ///< What it and the blocks around it multiply its learning rates by.
  bool sublayer = false;      ///< Another layer has declared it.
  bool adapts = false;        ///< Those of its matrices that lora_conf targets get adapters.
};

struct ParamUse {
  std::unique_ptr<Param> param;
  graph::Value* value = nullptr;
};

struct MetricSlot {
  std::string name;
  graph::Value* tally = nullptr;  ///< It is null until the layer is defined.
};

struct LayerState {
  LayerProto proto;
  std::string type;
  LayerTraits traits;
  Probabilities probabilities = Probabilities::kNone;  ///< As in LayerKind.
  /// If the second axis of its output is the positions of a field that varies, that field.
  InputField* padded_field = nullptr;
  /// A field whose padding is in its output, at other places than those.
  const InputField* lost_padding = nullptr;
  LayerPlace place;
  LayerPart part;
  const NetContext* context = nullptr;

  std::vector<Layer*> sources, destinations;
  std::vector<size_t> source_outputs;  ///< Which output of each source it reads.
  std::vector<ParamUse> param_uses;
  std::vector<Param*> params;    ///< Those of param_uses.
  std::vector<Param*> finishes;  ///< The owners whose gradient is complete after its backward pass.
  std::vector<Adapter> adapters;  ///< Their factors are its last parameters, two for each.
  std::vector<MetricSlot> metrics;
  std::vector<std::string> fused;

  graph::Subgraph* subgraph = nullptr;
  LayerTracer* tracer = nullptr;      ///< It is null except during Define.
  std::shared_ptr<OpaqueOp> opaque;   ///< Null for a layer that overrides Define.
  std::vector<Shape> random_streams;  ///< The shapes that Define has asked random numbers for.
  bool mixes_samples = false;         ///< An op of its own does.

  /// Returns the name that it has in common with its copies in time.
  std::string stem() const {
    return place.time ? proto.name().substr(proto.name().find('#') + 1) : proto.name();
  }
  /// How many of its parameters are no factors of adapters.
  size_t own_params() const { return params.size() - 2 * adapters.size(); }
  /// Returns the name of its parameter at that place, unless that shares another.
  std::string ParamName(size_t index) const;
  /// Returns the net's, but as that of a group of one if the layer has all the rows of the batch.
  BatchShare share() const {
    BatchShare share = context->options.share;
    if (part.type == PartitionType::kSamples) return share;
    share.worker = 0;
    share.workers = 1;
    return share;
  }
  /// Returns int64 [2]: the step, and the row of the step's whole batch at which its rows start.
  Tensor clock() const {
    return context->clocks.Select(0, part.type == PartitionType::kSamples ? 0 : 1);
  }

  graph::Value& output(size_t index) const { return *subgraph->outputs.at(index); }
  /// Returns a source's output, in the format in which that puts it out.
  graph::Value& input(size_t index) const {
    return sources.at(index)->state().output(source_outputs[index]);
  }
  /// Returns the edges by which its nodes read that input, in whatever format.
  std::vector<graph::Edge> EdgesOf(size_t index) const;
  bool WantsGradient(size_t index) const;
  bool runs_backward() const;
};

/// The layers of a net, sources first.
using OwnedLayers = std::vector<std::unique_ptr<Layer>>;

/// Returns the length of the first axis of a layer's first input, summed over the group's workers.
int64_t RowsOverGroup(const Layer& layer);
ops::RowShare RowShareOf(const Layer& layer);

/// For a layer that mixes samples. Throws InputError unless it gets all of each batch.
void RequireWholeBatches(const Layer& layer);

/// Counts both passes over a batch. The backward one costs as much again for each kind of gradient.
double TrainingFlopsOf(const Layer& layer);

/// Returns the layer's counterpart in the whole net, which is itself unless the net is partitioned.
inline const Layer& WholeOf(const Layer& layer) {
  const Layer* const whole = layer.state().part.whole;
  return *(whole != nullptr ? whole : &layer);
}
/// The same for all of a net's layers. They may have no tensors.
std::span<Layer* const> WholeLayersOf(const NeuralNet& net);
/// Returns null unless the net is partitioned.
const PartitionPlan* PlanOf(const NeuralNet& net);

/// Returns whether a layer of the net runs a user's code in each pass.
bool HasOpaqueLayers(const NeuralNet& net);

/// Returns the layer of the whole net at which the chain of first sources starts.
inline const Layer& OriginOf(const Layer& layer) {
  const Layer* origin = &WholeOf(layer);
  while (!origin->srclayers().empty()) origin = origin->srclayers().front();
  return *origin;
}

}  // namespace singa
