#pragma once

// What the net knows about each layer. The passes in net/passes fill it in.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "net/net_setup.h"
#include "singa/job.pb.h"
#include "singa/net/layer.h"

namespace singa {

class PartitionPlan;
class UserPasses;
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

/// What the layers of one net share.
struct NetContext {
  NetSetup options;
  /// int64 [2, 2]: Node::clock for a layer that has this worker's rows, and for one with all.
  Tensor clocks;
  BatchPosition position;  ///< Of the resident batch.
  /// Null unless the net is partitioned.
  std::shared_ptr<const PartitionPlan> plan;
  /// Whether an earlier batch of this step has left gradients in the parameters.
  bool accumulating = false;
  /// For the operations of users' layers.
  std::shared_ptr<ops::Temporaries> temporaries;
  std::vector<Fold> folds;
  /// The layer whose pass is running, if any.
  mutable const Layer* running = nullptr;
};

/// One output of a layer.
struct Value {
  Shape shape;
  DType dtype = DType::kFloat32;
  bool learnable = false;  ///< It depends on a trainable parameter.
  bool has_grad = false;   ///< A gradient from a loss reaches it.
  bool grad_seen = false;  ///< A layer has asked for `grad` since this was cleared.
  bool omitted = false;    ///< Nothing reads it, so it is not computed and has no memory.
  Tensor data, grad;
};

/// One input of a layer.
struct Edge {
  size_t output = 0;  ///< Of the source layer.
  bool wants_grad = false;
  Write write = Write::kAdd;
};

struct ParamUse {
  std::unique_ptr<Param> param;
  Write write = Write::kAdd;
};

struct MetricSlot {
  std::string name;
  Tensor tally;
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
};

struct Node {
  LayerProto proto;
  std::string origin;  ///< The path of the layer in the NetProto as written.
  std::string type;
  std::vector<std::string> scopes;  ///< Where the names that it writes are looked up.
  LayerRole role = LayerRole::kNeuron;
  bool replayable = false;
  std::optional<int64_t> time;             ///< Which copy of an unrolled layer it is.
  bool sublayer = false;                   ///< Another layer has declared it.
  std::optional<int> block_partition_dim;  ///< That of a block around it.
  LayerPart part;
  const NetContext* context = nullptr;
  std::shared_ptr<UserPasses> user;  ///< Null for a built-in layer.
  /// Set during Setup. It takes the arguments of Layer::DeclareSubLayer.
  std::function<void(const std::string&, const std::vector<size_t>&)> add_sublayer;

  std::vector<Layer*> sources, destinations;
  std::vector<Edge> edges;  ///< One per source.
  std::vector<Value> outputs;
  Layout layout = Layout::kRowMajor;
  DType dtype = DType::kFloat32;
  std::vector<ParamUse> param_uses;
  std::vector<Param*> params;  ///< Those of param_uses.
  std::vector<MetricSlot> metrics;
  std::vector<std::string> fused;
  bool kept = false;  ///< Its outputs and their gradients outlast the step.

  bool runs_backward = false;
  std::vector<Param*> finishes;  ///< The owners whose gradient is complete after its backward pass.
  /// Names the copy of a block with `recompute` that it is in. Otherwise empty.
  std::string segment;
  std::vector<Layer*> recomputes;  ///< Whose forward passes run again before its backward pass.
  bool training = false;           ///< What its last forward pass was told.
  bool repeating = false;          ///< Whether this forward pass is such a second one.
  /// Its Prepare only adds up sizes, so it can tell them in a net without tensors.
  bool prepares_dry = false;
  MemoryUse memory;
  Workspace workspace;

  /// The name that it has in common with its copies in time.
  std::string stem() const {
    return time ? proto.name().substr(proto.name().find('#') + 1) : proto.name();
  }
  /// The net's, but as that of a group of one if the layer has all the rows of the batch.
  BatchShare share() const {
    BatchShare share = context->options.share;
    if (part.type == PartitionType::kSamples) return share;
    share.worker = 0;
    share.workers = 1;
    return share;
  }
  /// int64 [2]: the step, and the row of the step's whole batch at which its rows start.
  Tensor clock() const {
    return context->clocks.Select(0, part.type == PartitionType::kSamples ? 0 : 1);
  }
  Value& input(size_t index) const {
    return sources.at(index)->node().outputs[edges[index].output];
  }
};

/// The length of the first axis of a layer's first input, summed over the workers of the group.
int64_t RowsOverGroup(const Layer& layer);

/// For a layer that mixes samples. Throws InputError unless it gets all of each batch.
void RequireWholeBatches(const Layer& layer);

/// Of both passes over a batch. The backward one costs as much again for each kind of gradient.
double TrainingFlopsOf(const Layer& layer);

/// The layer's counterpart in the whole net, which is itself unless the net is partitioned.
inline const Layer& WholeOf(const Layer& layer) {
  const Layer* const whole = layer.node().part.whole;
  return *(whole != nullptr ? whole : &layer);
}
/// The same for all of a net's layers. They may have no tensors.
std::span<Layer* const> WholeLayersOf(const NeuralNet& net);
/// Null unless the net is partitioned.
const PartitionPlan* PlanOf(const NeuralNet& net);

bool HasUserLayers(const NeuralNet& net);

/// The type of the layers that the net adds to copy a tensor into another layout or element type.
inline constexpr std::string_view kConversionType = "conversion";

/// The layer and the output that an input would come from without those copies.
inline std::pair<const Layer*, size_t> OriginalOf(const Layer& layer, size_t input) {
  const Layer* const source = layer.srclayers()[input];
  if (source->type() == kConversionType) return OriginalOf(*source, 0);
  return {source, layer.node().edges[input].output};
}

/// The layer of the whole net at which the chain of first sources starts.
inline const Layer& OriginOf(const Layer& layer) {
  const Layer* origin = &WholeOf(layer);
  while (!origin->srclayers().empty()) origin = origin->srclayers().front();
  return *origin;
}

/// The layers of a net, sources first.
using Graph = std::vector<std::unique_ptr<Layer>>;

}  // namespace singa
