#pragma once

// What the built-in layers share. Each file NAME_layer.cc has a function RegisterNameLayer, which
// the build finds by the file's name. None of them knows what device it runs on.

#include <memory>

#include "core/check.h"
#include "layers/registered.h"
#include "net/layer_registry.h"
#include "net/layer_state.h"
#include "net/layer_tracer.h"
#include "ops/elementwise/copy.h"
#include "ops/shapes.h"
#include "singa/job.pb.h"
#include "singa/ops/ops.h"

namespace singa {

/// Returns the new entry, whose other fields the caller may set.
template <typename Class>
LayerKind& RegisterBuiltin(LayerType type, const LayerTraits& traits = {}) {
  return LayerRegistry().Add(LayerType_Name(type),
                             {traits, [] { return std::make_unique<Class>(); }});
}

/// For a layer that treats each element by itself. Returns the axis of a sequence's features, or
/// else that of the channels.
inline int FeatureAxisOf(const Shape& shape) {
  return shape.rank() == 3 ? 2 : static_cast<int>(shape.rank() > 1);
}

/// Returns a symbolic tensor with all axes but the batch merged into one.
inline Tensor Flatten(const Tensor& x) { return Reshape(x, ops::Flattened(x.shape())); }

/// Returns how many members of an ensemble a loss judges, each by itself, or 0.
inline int64_t MembersJudgedBy(const Layer& loss) {
  const bool members = BuiltinKindOf(WholeOf(loss).srclayers()[0]->ToProto()).has_members &&
                       loss.state().input(0).shape.rank() == 3;
  return members ? loss.state().input(0).shape[1] : 0;
}

/// Returns symbolic labels [batch, ...] as [batch, members, values], or for no members as they are.
inline Tensor ForEachMember(const Tensor& labels, int64_t members) {
  if (members == 0) return labels;
  const int64_t rows = labels.shape()[0];
  const int64_t values = labels.size() / rows;
  return ops::Expand(Reshape(labels, {rows, 1, values}), {rows, members, values});
}

/// For Define. Returns the tally of a new metric of the layer.
inline Tensor AddTally(const Layer& layer, const std::string& metric) {
  return LayerTracer::Of(layer, "AddTally").AddTally(metric);
}

}  // namespace singa
