#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "singa/core/configurable.h"
#include "singa/core/export.h"
#include "singa/core/tensor.h"
#include "singa/net/graph.h"
#include "singa/net/param.h"

namespace singa {

class LayerProto;
struct LayerState;

enum class LayerRole : uint8_t {
  kData,    ///< Has no sources, and puts out samples and labels.
  kNeuron,  ///< Computes its outputs from its sources.
  kLoss,    ///< Where gradients start.
  kMetric,  ///< Only reports.
  // The net adds these two itself, where one layer's output is needed on other workers.
  kBridgeSource,       ///< Slices or splits a tensor and sends it, and takes its gradient back.
  kBridgeDestination,  ///< Receives the pieces, and concatenates them or adds them up.
};

/// How the workers of a group share a layer.
enum class PartitionType : uint8_t {
  kSamples,   ///< Each computes some rows of the batch, and has all the parameters.
  kFeatures,  ///< Each computes some features of every sample, with its part of the parameters.
  kWhole,     ///< One does all of it.
};

/// What a worker that computes some of a layer's features needs of one input.
enum class ConnectionType : uint8_t {
  kOneToOne,  ///< The same part of the same axis.
  kOneToAll,  ///< All of it.
};

/// The positions [begin, end) of an axis.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// How a layer with a ComputeFeature uses memory. The defaults are safe for any layer, and each
/// change saves some.
struct MemoryUse {
  static constexpr size_t kAll = std::numeric_limits<size_t>::max();

  enum class Output : uint8_t {
    kSeparate,
    kInPlace,  ///< Output 0 may be written over input 0.
    kView,     ///< Output 0 has the bytes of input 0, so they may be one tensor.
  };

  /// ComputeGradient reads the values of this many leading inputs.
  size_t backward_inputs = kAll;
  /// ComputeGradient reads the values of the outputs.
  bool backward_outputs = true;
  Output output = Output::kSeparate;
  /// The input whose gradient may be written over that of output 0.
  std::optional<size_t> grad_in_place = {};
  /// ComputeGradient skips empty sinks and overwrites where a sink says so, going through its
  /// inputs in order. Otherwise the net makes sure that it can simply add to every gradient.
  bool obeys_sinks = false;
  /// The sizes of the workspace().
  size_t scratch_bytes = 0;
  size_t saved_bytes = 0;
};

/// What a net must know of a type of layer before it makes one. A class says it by its `kTraits`.
struct LayerTraits {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();

  enum class Labels : uint8_t {
    kNone,
    kByDefault,     ///< A missing second source is the labels of the one input that has any.
    kSecondSource,  ///< Also, an input layer named as the second source stands for its labels.
  };

  LayerRole role = LayerRole::kNeuron;
  size_t min_sources = 1;
  size_t max_sources = 1;
  Labels labels = Labels::kNone;
  /// A promise that ComputeFeature and ComputeGradient only call tensor operations, and the same
  /// ones in every step. A GPU can then record a step and replay it, without calling the layer
  /// again.
  bool replayable = false;
  /// For a loss or metric: its source holds class scores, which may be rounded to bfloat16.
  /// Otherwise the layer that computes that source works in float32.
  bool reads_scores = false;
  /// A promise that it treats each position of a sequence by itself, and takes any number of them.
  /// Generating text can then keep what it has computed for earlier tokens.
  bool per_position = false;
};

/// One named part of a NeuralNet. A subclass overrides Define, which describes it once as
/// operations on symbolic tensors. One that must branch in each step, or loop over values,
/// overrides Setup and ComputeFeature instead, and is then a single opaque node of the net's graph.
///
/// The net owns the layer and all its tensors, and calls it from one thread at a time. Each net has
/// an instance of its own, so those of a job's workers, or of a Model, run at once. A tensor holds
/// its value only during the calls that need it, unless NetOptions keeps it. An InputError from any
/// call reaches the user with the layer's name.
class SINGA_API Layer : public Configurable {
 public:
  static constexpr Extension kExtends = Extension::kLayer;
  static constexpr LayerTraits kTraits = {};

  using Sources = std::span<Layer* const>;

  Layer();
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  ~Layer() override;

  /// Called once while the net is built. It adds the layer's parameters, outputs and metrics. The
  /// default calls Setup, and adds a node that calls ComputeFeature and ComputeGradient.
  virtual void Define(Graph& graph);

  /// A loss's factor in the training objective, which its ComputeGradient applies. Otherwise 0.
  virtual float loss_weight() const;
  /// The multiplications and additions of one forward pass. The default counts those of Define.
  virtual double flops() const;

  // Partitioning. The net asks these four of an instance that was defined with the whole shapes.

  /// The axis of its outputs whose features workers can share. 0 if they can share only its
  /// samples, and -1 if not even those, as it mixes them. The default is 0, or -1 if Define works
  /// along the first axis of something that comes from its inputs.
  virtual int partition_dimension() const;
  virtual ConnectionType connection_type(size_t /*input*/) const {
    return ConnectionType::kOneToOne;
  }
  /// How many equal runs of features stay together, such as heads. By default each feature is one:
  /// of the output, or where the parts add up, of a first input that is one to one.
  virtual int64_t partition_units() const;
  /// Whether a worker's features make a term of all the output, instead of a part of it.
  virtual bool parts_add_up() const { return false; }

  PartitionType partition_type() const;
  /// Which part of the layer this instance is. 0 for a whole one.
  int partitionid() const;
  /// The worker of the group that runs it.
  int locationid() const;

  const std::string& name() const;
  /// As a job spells it, such as "kConvolution".
  const std::string& type() const;
  LayerRole role() const;
  const LayerProto& ToProto() const;
  std::span<Param* const> GetParams() const;
  /// The layers that were folded into this one, in order.
  std::span<const std::string> fused() const;

  Sources srclayers() const;
  Sources dstlayers() const;
  /// These connect the layers while the net is built.
  void AddSrcLayer(Layer* source, size_t output = 0);
  void AddDstLayer(Layer* destination);

  size_t num_outputs() const;
  const Shape& shape(size_t output = 0) const;
  /// The output that `reader` is connected to, or the first, and its gradient. They are for the
  /// passes of this layer and of its readers. At any other time their memory is another tensor's,
  /// so these throw InputError unless NetOptions keeps the layer.
  const Tensor& data(const Layer* reader = nullptr) const;
  const Tensor& grad(const Layer* reader = nullptr) const;
  // NOLINTBEGIN(readability-make-member-function-const): a const layer is not for writing.
  /// The same tensors, named so where they are written.
  Tensor mutable_data(const Layer* reader = nullptr) { return data(reader); }
  Tensor mutable_grad(const Layer* reader = nullptr) { return grad(reader); }
  // NOLINTEND(readability-make-member-function-const)

  // The net calls these only if the layer does not override Define.

  /// Checks the sources' shapes and declares outputs, parameters and metrics. Their tensors do not
  /// exist yet. The default declares one output, in the shape of the first input.
  virtual void Setup(const LayerProto& proto, Sources srclayers);
  /// Takes the place of Setup for one worker's instance in a partitioned net. Its inputs have that
  /// worker's shapes, and so must what it declares. The default calls Setup.
  virtual void SetupAfterPartition(const LayerProto& proto, Sources srclayers);
  /// Called once the graph is final and the parameters exist: the place to make plans.
  virtual MemoryUse Prepare() { return {}; }
  /// Writes the outputs.
  virtual void ComputeFeature(bool training, Sources srclayers);
  /// Adds to the gradients of the sources and parameters, given those of the outputs. It is not
  /// called where nobody needs them. The default derives them from the operations of
  /// singa/ops/ops.h that ComputeFeature called on its own thread, and takes all else for constant.
  virtual void ComputeGradient(Sources srclayers);
  /// How this layer's 4-D inputs and outputs lie in memory. Nothing means as its sources do.
  virtual std::optional<Layout> layout() const { return Layout::kRowMajor; }
  /// The type of its inputs, outputs and their gradients on a device whose precision is kBF16.
  /// Nothing means bfloat16 if all its sources are. On any other device they are float32.
  virtual std::optional<DType> mixed_dtype() const { return DType::kFloat32; }
  /// Whether a gradient goes to that input.
  virtual bool PassesGradient(size_t /*input*/) const { return true; }

  // Internal.
  LayerState& state() const { return *state_; }

 protected:
  // For Define and Setup.
  /// Puts another layer before this one, described as in a job, such as "type: kPooling". It reads
  /// these inputs of this layer, and its output becomes one more, whose index is returned.
  size_t DeclareSubLayer(const std::string& description, const std::vector<size_t>& inputs = {0});
  const Shape& input_shape(size_t input = 0) const;
  /// Those of `count` features that this instance computes: all, unless workers share them.
  Interval own_features(int64_t count) const;
  const std::shared_ptr<Device>& device() const;

  // For Setup.
  void DeclareOutput(const Shape& shape);
  /// The job's `param` blocks apply in the order of these calls.
  Param* DeclareParam(const ParamSpec& spec);
  /// A mean to report. That of a loss is named "loss". Returns its index for tally(). The other
  /// keys of a line of metrics.jsonl, such as "step", are refused.
  size_t DeclareMetric(const std::string& name);
  /// What the net made of mixed_dtype().
  DType dtype() const;

  // For Prepare and later.
  bool needs_backward() const;
  bool needs_input_grad(size_t input = 0) const;
  bool adds_input_grad(size_t input = 0) const;

  // For ComputeFeature and ComputeGradient.
  const Tensor& input(size_t index = 0) const;
  const Tensor& output(size_t index = 0) const;
  const Tensor& output_grad(size_t index = 0) const;
  Sink input_grad(size_t index = 0) const;
  /// `param` is one of GetParams(), or null for an empty sink.
  Sink param_grad(const Param* param) const;
  /// Float [2], which ComputeFeature sets to the batch's sum and what to divide it by. A derived
  /// gradient takes a loss's divisor to be the number of rows.
  const Tensor& tally(size_t metric) const;
  /// Sets a metric from `values`, which has a row for each sample, whose sum is that sample's.
  void SetMean(size_t metric, const Tensor& values) const;
  /// The gradient of the objective by one sample's loss: loss_weight() over the samples of the
  /// whole step. A loss's own ComputeGradient must use it to work with any number of workers.
  float loss_scale() const;
  const Workspace& workspace() const;

 private:
  friend class Graph;
  friend class OpaqueOp;

  std::unique_ptr<LayerState> state_;
};

}  // namespace singa
