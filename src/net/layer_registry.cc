#include "net/layer_registry.h"

#include "net/user/user_types.h"
#include "singa/job.pb.h"

namespace singa {

Registry<LayerKind>& LayerRegistry() {
  static Registry<LayerKind> registry("layer type");
  return registry;
}

bool IsUserLayer(const LayerProto& proto) {
  return proto.has_user_type() && proto.type() != kUserInput;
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

LayerKind KindOf(const LayerProto& proto) {
  const std::string type = TypeName(proto);
  if (!IsUserLayer(proto)) {
    return WithinField("type", "",
                       [&] { return LayerRegistry().Find(LayerType_Name(proto.type())); });
  }
  return {
      WithinField("user_type", "", [&] { return RequireUserType(type, Extension::kLayer).traits; }),
      [&proto] { return Create<Layer>(proto.user_type(), proto.user_conf()); }};
}

}  // namespace singa
