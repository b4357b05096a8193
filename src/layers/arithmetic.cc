// Layers that combine their sources element by element.

#include "layers/layers.h"
#include "net/fusable.h"
#include "ops/kernels/elementwise.h"

namespace singa {
namespace {

/// One source has the shape of the output. The others may have 1 on any axis after the batch, and
/// are repeated along it. Nothing looser is allowed, so [n, 1] and [n] never make [n, n].
class ArithmeticLayer : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources srclayers) override {
    size_t largest = 0;
    for (size_t i = 1; i < srclayers.size(); ++i) {
      if (input_shape(i).elements() > input_shape(largest).elements()) largest = i;
    }
    const Shape& whole = input_shape(largest);
    for (size_t i = 0; i < srclayers.size(); ++i) {
      const Shape& part = input_shape(i);
      bool fits = part.rank() == whole.rank() && part[0] == whole[0];
      for (size_t axis = 1; fits && axis < part.rank(); ++axis) {
        fits = part[axis] == whole[axis] || part[axis] == 1;
      }
      Require(fits,
              "\"{}\" is {} and \"{}\" is {}; their shapes must be equal, except where the smaller "
              "has 1",
              srclayers[largest]->name(), whole, srclayers[i]->name(), part);
    }
    DeclareOutput(whole);
  }

  std::optional<Layout> layout() const override { return std::nullopt; }
  std::optional<DType> mixed_dtype() const override { return std::nullopt; }

  int partition_dimension() const override { return FeatureAxisOf(shape()); }
  ConnectionType connection_type(size_t input) const override {
    const int axis = partition_dimension();
    return input_shape(input)[axis] == shape()[axis] ? ConnectionType::kOneToOne
                                                     : ConnectionType::kOneToAll;
  }
};

/// y = x0 + x1 + ...
class AddLayer final : public ArithmeticLayer, public Fusable {
 public:
  Tail AsTail() const override {
    return srclayers().size() == 2 && input_shape(0) == input_shape(1) ? Tail::kAdd : Tail::kNone;
  }

  MemoryUse Prepare() override {
    return {.backward_inputs = 0,
            .backward_outputs = false,
            .output = MemoryUse::Output::kInPlace,
            .grad_in_place = 0,
            .obeys_sinks = true};
  }

  void ComputeFeature(bool /*training*/, Sources srclayers) override {
    ops::Binary(ops::Plus{}, input(0), input(1), {output()});
    for (size_t i = 2; i < srclayers.size(); ++i) ops::Copy(input(i), {output(), Write::kAdd});
  }

  void ComputeGradient(Sources srclayers) override {
    for (size_t i = 0; i < srclayers.size(); ++i) ops::Copy(output_grad(), input_grad(i));
  }
};

/// y = x0 x1
class MultiplyLayer final : public ArithmeticLayer {
 public:
  MemoryUse Prepare() override {
    return {.backward_outputs = false, .output = MemoryUse::Output::kInPlace, .obeys_sinks = true};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::Binary(ops::Times{}, input(0), input(1), {output()});
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    ops::Binary(ops::Times{}, output_grad(), input(1), input_grad(0));
    ops::Binary(ops::Times{}, output_grad(), input(0), input_grad(1));
  }
};

}  // namespace

void RegisterArithmeticLayers() {
  RegisterBuiltin<AddLayer>(
      kAdd, {.min_sources = 2, .max_sources = LayerTraits::kAny, .per_position = true});
  RegisterBuiltin<MultiplyLayer>(kMultiply,
                                 {.min_sources = 2, .max_sources = 2, .per_position = true});
}

}  // namespace singa
