#pragma once

// What the net knows about each layer. The passes in net/passes fill it in.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "singa/job.pb.h"
#include "singa/net/layer.h"
#include "singa/net/neural_net.h"

namespace singa {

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
  NetOptions options;
  /// int64 [2]: the step, and the row of the step's whole batch at which the resident one starts.
  Tensor clock;
  /// Whether an earlier batch of this step has left gradients in the parameters.
  bool accumulating = false;
  /// For the operations of users' layers.
  std::shared_ptr<ops::Temporaries> temporaries;
  std::vector<Fold> folds;
};

/// One output of a layer.
struct Value {
  Shape shape;
  DType dtype = DType::kFloat32;
  bool learnable = false;  ///< It depends on a trainable parameter.
  bool has_grad = false;   ///< A gradient from a loss reaches it.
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

struct Node {
  LayerProto proto;
  std::string origin;  ///< The path of the layer in the NetProto as written.
  std::string type;
  std::vector<std::string> scopes;  ///< Where the names that it writes are looked up.
  LayerRole role = LayerRole::kNeuron;
  bool replayable = false;
  std::optional<int64_t> time;  ///< Which copy of an unrolled layer it is.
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
  MemoryUse memory;
  Workspace workspace;

  /// The name that it has in common with its copies in time.
  std::string stem() const {
    return time ? proto.name().substr(proto.name().find('#') + 1) : proto.name();
  }
  Value& input(size_t index) const {
    return sources.at(index)->node().outputs[edges[index].output];
  }
};

/// The length of the first axis of a layer's first input, summed over the workers of the group.
int64_t RowsOverGroup(const Layer& layer);

bool HasUserLayers(const NeuralNet& net);

/// The type of the layers that the net adds to copy a tensor into another layout or element type.
inline constexpr std::string_view kConversionType = "conversion";

/// The layers of a net, sources first.
using Graph = std::vector<std::unique_ptr<Layer>>;

}  // namespace singa
