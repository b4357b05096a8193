#pragma once

// The layers and weights of a model that is being imported.

#include <deque>
#include <map>
#include <set>
#include <string>

#include "onnx/folding.h"
#include "ops/onnx/graph.h"
#include "singa/job.pb.h"

namespace singa::onnx {

/// A tensor of the graph that depends on its input. Shapes are those of one sample.
///
/// The graph's reshapes add no layer, and only change `shape`. A reader that needs its source in
/// another shape than `made` gets a kReshape, so a net of 1-D convolutions has images throughout.
struct Signal {
  size_t layer = 0;
  int output = 0;
  Ints shape;  ///< As the graph sees it.
  Ints made;   ///< As the layer puts it out.
  /// Whether one node at most reads that output, which may thus be changed.
  bool exclusive = true;
  bool whole_numbers = false;  ///< Whether it is an input of integers.
};

struct DraftLayer {
  LayerProto proto;
  std::map<std::string, Constant> params;  ///< By their roles.
};

/// Its first layer is the input. All its functions throw InputError.
class NetDraft {
 public:
  explicit NetDraft(const Ints& sample);

  Signal input() const { return {.shape = sample_, .made = sample_}; }
  std::deque<DraftLayer>& layers() { return layers_; }
  DraftLayer& MakerOf(const Signal& signal) { return layers_[signal.layer]; }

  /// Adds a layer that puts out `made`. It is named `name` if that is a usable one, and else by its
  /// type.
  Signal Add(LayerType type, const std::vector<Signal>& sources, const Ints& made,
             const std::string& name = {});
  /// One that keeps the shape of its source.
  Signal Map(LayerType type, const Signal& x);
  /// `x`, from a layer that puts it out in that shape.
  Signal MadeAs(const Signal& x, const Ints& made);

  /// x * scale + shift, for constants that broadcast to a sample. That becomes part of the input's
  /// standardising or of the weights before it where it can, and else a frozen batch norm.
  Signal Affine(const Signal& x, const Constant& scale, const Constant& shift);
  /// A batch norm over the first axis, whose parameters are left to the caller.
  Signal AddBatchNorm(const Signal& x, const std::string& name = {});

 private:
  std::string Claim(LayerType type, std::string wanted);
  bool Absorb(const Signal& x, const Floats& scales, const Floats& shifts, size_t axis);

  Ints sample_;
  std::deque<DraftLayer> layers_;
  std::set<std::string> names_;
  std::map<LayerType, int> counts_;
};

/// [channels, height, width] for a sample whose first axis is the channels.
Ints AsImage(const Ints& sample);
/// A size as a job has it.
int32_t Narrow(int64_t size);

inline Signal Viewed(Signal signal, Ints shape) {
  signal.shape = std::move(shape);
  return signal;
}

/// One node, as it is turned into layers.
struct Step {
  const Operation& node;
  NetDraft& net;
  int64_t opset;
  int64_t batch;  ///< The graph's batch size, or a stand-in for a free one.
  /// One each per input, and null where it is of the other kind or is left out.
  std::vector<const Constant*> constants;
  std::vector<const Signal*> signals;

  bool IsConstant(size_t index) const {
    return index < constants.size() && constants[index] != nullptr;
  }
  /// These throw InputError if the input is not of that kind.
  const Signal& In(size_t index = 0) const;
  const Constant& Fixed(size_t index) const;
  /// That input's values as reals, which must be so many.
  Constant Vector(size_t index, int64_t size) const;

  /// Of the first input, with the batch.
  Ints FullShape() const;
  /// An axis of the first input as one of its samples. Throws InputError for the batch's.
  size_t SampleAxis(int64_t axis) const;
  /// That of the module whose weight is that input, as far as the exporter has kept it.
  std::string ModuleName(size_t weight) const;
};

/// Returns the node's outputs, or the first of them. Throws InputError, with what singa lacks.
using Converter = std::vector<Signal> (*)(const Step&);
using Converters = std::map<std::string, Converter>;

void AddArithmeticConverters(Converters& converters);
void AddNeuronConverters(Converters& converters);
void AddShapeConverters(Converters& converters);
void AddSlidingConverters(Converters& converters);

}  // namespace singa::onnx
