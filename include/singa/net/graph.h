#pragma once

#include <cstddef>
#include <string>

#include "singa/core/export.h"
#include "singa/core/tensor.h"
#include "singa/net/param.h"

namespace singa {

class Layer;

/// What Layer::Define builds a layer with. It lasts only for that call.
///
/// Its tensors are symbolic: they have a shape and no values. Each function of singa/ops/ops.h that
/// is called on one adds a node to the net's graph, and returns another. singa then derives the
/// gradient, plans the memory, chooses the precision and writes the ONNX form. A tensor that has
/// values, such as one from Tensor::FromValues, becomes a constant. A misfit throws InputError.
class SINGA_API Graph {
 public:
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  size_t num_inputs() const;
  /// Returns what a source puts out. Its first axis is this worker's part of the batch.
  Tensor input(size_t index = 0) const;
  /// Returns a scalar that is 1 in a pass that trains, and otherwise 0, for use with Where.
  Tensor training() const;

  /// The job's `param` blocks apply in the order of these calls.
  Tensor AddParam(const ParamSpec& spec);
  void AddOutput(const Tensor& value);
  /// Reports the mean over the samples of `values`, which has a row for each, whose sum is that
  /// sample's. Training minimises the one that a loss names "loss".
  void AddMetric(const std::string& name, const Tensor& values);

  // Internal.
  explicit Graph(Layer& layer) : layer_(layer) {}

 private:
  Layer& layer_;
};

}  // namespace singa
