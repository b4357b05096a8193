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
  return proto.has_type() ? proto.type() == kBlock : proto.layer_size() > 0 || proto.has_same_as();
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
  LayerKind kind{
      WithinField("user_type", "", [&] { return RequireUserType(type, Extension::kLayer).traits; }),
      [&proto] { return Create<Layer>(proto.user_type(), proto.user_conf()); }};
  if (kind.traits.reads_scores && kind.traits.role == LayerRole::kLoss)
    kind.probabilities = Probabilities::kSoftmax;
  return kind;
}

const LayerKind& BuiltinKindOf(const LayerProto& proto) {
  static const LayerKind other;
  const std::string& name = LayerType_Name(proto.type());
  return !IsUserLayer(proto) && LayerRegistry().Contains(name) ? LayerRegistry().Find(name) : other;
}

LayerType TypeThat(bool LayerKind::* property) {
  LayerProto proto;
  for (int type = LayerType_MIN; type <= LayerType_MAX; ++type) {
    if (!LayerType_IsValid(type)) continue;
    proto.set_type(static_cast<LayerType>(type));
    if (BuiltinKindOf(proto).*property) return proto.type();
  }
  Fail<Error>("no built-in layer has that property");
}

void SettleUserType(LayerProto& layer) {
  if (!layer.has_user_type()) return;
  const RegisteredType* const type = FindUserType(layer.user_type());
  const bool input =
      type != nullptr ? type->extends == Extension::kDataSource : layer.type() == kUserInput;
  layer.clear_type();
  if (input) layer.set_type(kUserInput);
}

}  // namespace singa
