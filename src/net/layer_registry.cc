#include "net/layer_registry.h"

#include "singa/job.pb.h"

namespace singa {

Registry<LayerKind>& LayerRegistry() {
  static Registry<LayerKind> registry("layer type");
  return registry;
}

void RegisterLayer(const std::string& type, const LayerTraits& traits,
                   std::function<std::unique_ptr<Layer>()> factory) {
  RegisterBuiltins();  // First, so that taking a built-in's name is this caller's error.
  Require(!type.empty() && factory, "registering a layer takes a name and a factory");
  LayerRegistry().Add(type, {traits, std::move(factory)});
}

bool IsBlock(const LayerProto& proto) {
  return proto.has_type() ? proto.type() == kBlock : proto.layer_size() > 0;
}

std::string TypeName(const LayerProto& proto) {
  if (IsBlock(proto)) return LayerType_Name(kBlock);
  if (proto.has_user_type()) return proto.user_type();
  RequireField(proto.type() != kUserLayer, "",
               "this layer needs a type, such as kConvolution, or a user_type");
  return LayerType_Name(proto.type());
}

const LayerKind& KindOf(const LayerProto& proto) {
  const std::string type = TypeName(proto);
  return WithinField(proto.has_user_type() ? "user_type" : "type", "",
                     [&]() -> const LayerKind& { return LayerRegistry().Find(type); });
}

}  // namespace singa
