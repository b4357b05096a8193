#include "layers/layers.h"

namespace singa {
namespace {

/// The sum or the product of its sources, element by element. One source has the shape of the
/// output. The others may have 1 on any axis after the batch, and are repeated along it. Nothing
/// looser is allowed, so [n, 1] and [n] never make [n, n].
class ArithmeticLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    RequireFittingShapes();
    Tensor y = graph.input();
    for (size_t i = 1; i < graph.num_inputs(); ++i)
      y = ToProto().type() == kAdd ? y + graph.input(i) : y * graph.input(i);
    graph.AddOutput(y);
  }

  int partition_dimension() const override { return FeatureAxisOf(shape()); }
  ConnectionType connection_type(size_t input) const override {
    const int axis = partition_dimension();
    return input_shape(input)[axis] == shape()[axis] ? ConnectionType::kOneToOne
                                                     : ConnectionType::kOneToAll;
  }

 private:
  void RequireFittingShapes() const {
    const Sources sources = srclayers();
    size_t largest = 0;
    for (size_t i = 1; i < sources.size(); ++i) {
      if (input_shape(i).elements() > input_shape(largest).elements()) largest = i;
    }
    const Shape& whole = input_shape(largest);
    for (size_t i = 0; i < sources.size(); ++i) {
      const Shape& part = input_shape(i);
      bool fits = part.rank() == whole.rank() && part[0] == whole[0];
      for (size_t axis = 1; fits && axis < part.rank(); ++axis)
        fits = part[axis] == whole[axis] || part[axis] == 1;
      Require(fits,
              "\"{}\" is {} and \"{}\" is {}; their shapes must be equal, except where the smaller "
              "has 1",
              sources[largest]->name(), whole, sources[i]->name(), part);
    }
  }
};

}  // namespace

void RegisterArithmeticLayer() {
  RegisterBuiltin<ArithmeticLayer>(
      kAdd, {.min_sources = 2, .max_sources = LayerTraits::kAny, .per_position = true})
      .joins_residuals = true;
  RegisterBuiltin<ArithmeticLayer>(kMultiply,
                                   {.min_sources = 2, .max_sources = 2, .per_position = true});
}

}  // namespace singa
