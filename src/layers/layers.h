#pragma once

// The built-in layers, a family to a file. None of them knows what device it runs on.

#include <memory>

#include "net/layer_registry.h"
#include "singa/job.pb.h"

namespace singa {

void RegisterActivationLayers();
void RegisterArithmeticLayers();
void RegisterAttentionLayer();
void RegisterEmbeddingLayers();
void RegisterInnerProductLayer();
void RegisterLossLayers();
void RegisterNormalizationLayers();
void RegisterOutputLayers();
void RegisterRbmLayers();
void RegisterRecurrentLayers();
void RegisterRegressionLossLayers();
void RegisterShapeLayers();
void RegisterSlidingLayers();

/// For one that does a part of its work on the host, and so cannot be replayed.
template <typename Class>
void RegisterHostLayer(LayerType type, const LayerTraits& traits) {
  LayerRegistry().Add(LayerType_Name(type), {traits, [] { return std::make_unique<Class>(); }});
}

template <typename Class>
void RegisterBuiltin(LayerType type, LayerTraits traits = {}) {
  traits.replayable = true;
  RegisterHostLayer<Class>(type, traits);
}

/// The shape with all axes but the batch merged into one.
inline Shape Flattened(const Shape& shape) { return {shape[0], shape.Sample().elements()}; }

inline Tensor Flattened(const Tensor& tensor) { return tensor.Reshape(Flattened(tensor.shape())); }

/// A view of a row-major sink, which may be empty, with another shape.
inline Sink Reshaped(const Sink& sink, const Shape& shape) {
  if (!sink || sink.tensor.shape() == shape) return sink;
  return {sink.tensor.Reshape(shape), sink.write};
}

/// For a layer that treats each element by itself: the features of a sequence, or else the
/// channels.
inline int FeatureAxisOf(const Shape& shape) {
  return shape.rank() == 3 ? 2 : static_cast<int>(shape.rank() > 1);
}

/// The value of an optional parameter.
inline Tensor DataOf(const Param* param) { return param != nullptr ? param->data() : Tensor(); }

}  // namespace singa
