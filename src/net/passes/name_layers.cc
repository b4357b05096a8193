#include <algorithm>
#include <map>
#include <set>

#include "core/text.h"
#include "net/layer_registry.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

using Layers = google::protobuf::RepeatedPtrField<LayerProto>;

/// "kBatchNorm" gives "batchnorm".
std::string Stem(const LayerProto& layer) {
  std::string stem = TypeName(layer);
  if (!layer.has_user_type()) stem.erase(0, 1);
  return Lowered(stem);
}

/// Names the layers of the net or of one block, whose shortcut shares its names.
void NameScope(Layers& layers, Layers& shortcut) {
  std::set<std::string> taken;
  for (const Layers* list : {&layers, &shortcut}) {
    for (const LayerProto& layer : *list) taken.insert(layer.name());
  }
  std::map<std::string, int> counts;
  const auto name = [&](LayerProto& layer) {
    const std::string stem = Stem(layer);
    int count = ++counts[stem];
    RequireField(layer.name().find_first_of(":#@") == std::string::npos, "name",
                 "the name \"{}\" must not contain ':', '#' or '@'", layer.name());
    if (layer.name().empty()) {
      while (!taken.insert(stem + std::to_string(count)).second) ++count;
      layer.set_name(stem + std::to_string(count));
    }
    if (IsBlock(layer)) NameScope(*layer.mutable_layer(), *layer.mutable_shortcut());
  };
  for (int i = 0; i < layers.size(); ++i) {
    WithinField(fmt::format("layer[{}]", i), "", [&] { name(layers[i]); });
  }
  for (int i = 0; i < shortcut.size(); ++i) {
    WithinField(fmt::format("shortcut[{}]", i), "", [&] { name(shortcut[i]); });
  }
}

}  // namespace

void NameLayers(NetProto& net) {
  Layers none;
  NameScope(*net.mutable_layer(), none);
}

}  // namespace singa
