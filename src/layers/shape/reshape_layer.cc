#include <algorithm>

#include "layers/layers.h"

namespace singa {
namespace {

/// Reads each sample, in row-major order, as another shape.
class ReshapeLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const Shape flat = ops::Flattened(input_shape());
    const auto& sizes = ToProto().reshape_conf().shape();
    RequireField(!sizes.empty(), "reshape_conf", "it needs reshape_conf {{ shape: [...] }}");
    Shape written;
    Shape sample;
    for (const int32_t size : sizes) {
      written.push_back(size);
      sample.push_back(size < 0 ? 1 : size);
    }
    if (std::ranges::count(sizes, -1) == 1 && sample.elements() > 0)
      sample[std::ranges::find(sizes, -1) - sizes.begin()] = flat[1] / sample.elements();
    RequireField(sample.elements() == flat[1] && std::ranges::count(sizes, -1) <= 1,
                 "reshape_conf.shape",
                 "a sample {} has {} values, which do not fill the shape {}; leave the batch out, "
                 "and write -1 at most once",
                 input_shape().Sample(), flat[1], written);
    graph.AddOutput(Reshape(graph.input(), sample.Batch(flat[0])));
  }
};

class FlattenLayer final : public Layer {
 public:
  void Define(Graph& graph) override { graph.AddOutput(Flatten(graph.input())); }
  int partition_dimension() const override { return input_shape().rank() > 1 ? 1 : 0; }
  int64_t partition_units() const override { return input_shape()[1]; }
};

}  // namespace

void RegisterReshapeLayer() {
  RegisterBuiltin<ReshapeLayer>(kReshape);
  RegisterBuiltin<FlattenLayer>(kFlatten);
}

}  // namespace singa
