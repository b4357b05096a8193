#pragma once

#include "core/registry.h"
#include "singa/net/layer.h"

namespace singa {

struct LayerKind {
  LayerTraits traits;
  std::function<std::unique_ptr<Layer>()> create;
};

/// Keyed by a built-in's LayerType name, or by a `user_type`.
Registry<LayerKind>& LayerRegistry();

/// Whether the job's layer is a group of layers.
bool IsBlock(const LayerProto& proto);

/// The registry's key for a job's layer, or "kBlock". Throws FieldError if it has no type.
std::string TypeName(const LayerProto& proto);

/// Throws FieldError if the type is unknown.
const LayerKind& KindOf(const LayerProto& proto);

}  // namespace singa
