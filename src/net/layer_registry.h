#pragma once

#include "core/registry.h"
#include "singa/net/layer.h"

namespace singa {

struct LayerKind {
  LayerTraits traits;
  std::function<std::unique_ptr<Layer>()> create;
};

/// The built-in layers, by the names of their LayerType.
Registry<LayerKind>& LayerRegistry();

/// Whether the job's layer is a group of layers.
bool IsBlock(const LayerProto& proto);

/// The registry's key for a job's layer, or "kBlock". Throws FieldError if it has no type.
std::string TypeName(const LayerProto& proto);

/// Whether the job's layer is of a user's class.
bool IsUserLayer(const LayerProto& proto);

/// Throws FieldError if the type is unknown. Its `create` refers to `proto`, and throws FieldError
/// for a bad option.
LayerKind KindOf(const LayerProto& proto);

}  // namespace singa
