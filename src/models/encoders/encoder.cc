#include "models/encoders/encoder.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/text.h"

namespace singa::models {
namespace {

const std::map<std::string, Encoder (*)(const Settings&)>& EncoderFamilies() {
  static const std::map<std::string, Encoder (*)(const Settings&)> families = {
      {"bert", Bert},     {"convnext", ConvNext}, {"dinov2", Dinov2}, {"distilbert", DistilBert},
      {"resnet", ResNet}, {"roberta", Roberta},   {"vit", Vit},       {"xlm-roberta", Roberta}};
  return families;
}

std::optional<std::string> Renamed(std::span<const Encoder::Name> names, const std::string& name,
                                   std::string Encoder::Name::* from,
                                   std::string Encoder::Name::* to) {
  for (const Encoder::Name& each : names) {
    if (const auto runs = MatchPattern(each.*from, name)) return FillPattern(each.*to, *runs);
  }
  return std::nullopt;
}

Encoder TimmEncoder(const Settings& config) {
  config.RequireUsual("model_args", nlohmann::json::object());
  config.RequireUsual("global_pool", "avg");
  for (const auto family : {TimmResNet, TimmConvNext, TimmEfficientNet, TimmMobileNetV3}) {
    if (std::optional<Encoder> encoder = family(config.Text("architecture"))) return *encoder;
  }
  config.Refuse("architecture",
                "timm's plain resnet, wide_resnet, resnext, convnext, efficientnet_b0 to b8 and "
                "mobilenetv3, and transformers' vit and dinov2");
}

}  // namespace

std::optional<std::string> Encoder::OwnName(const std::string& published) const {
  const std::optional<std::string> own = Renamed(names, published, &Name::published, &Name::own);
  return own ? own : Renamed(names, prefix + published, &Name::published, &Name::own);
}

std::optional<std::string> Encoder::PublishedName(const std::string& own) const {
  return Renamed(names, own, &Name::own, &Name::published);
}

std::vector<std::string> EncoderTypes() {
  std::vector<std::string> types;
  for (const auto& entry : EncoderFamilies()) types.push_back(entry.first);
  return types;
}

std::optional<Encoder> EncoderOf(const Settings& config) {
  const std::string type = config.Text("model_type", "timm_wrapper");
  if (type == "timm_wrapper" && config.Has("architecture")) return TimmEncoder(config);
  const auto family = EncoderFamilies().find(type);
  if (family == EncoderFamilies().end()) return std::nullopt;
  config.RequireUsual("quantization_config", nullptr);
  config.RequireUsual("auto_map", nullptr);  // Its own code may compute anything.
  Encoder encoder = family->second(config);
  for (const std::string& name : config.Texts("architectures")) {
    if (name != encoder.classifier && !name.ends_with("Model") && !name.ends_with("ForMaskedLM") &&
        !name.ends_with("ForPreTraining"))
      config.Refuse("architectures", "this family as an encoder, and as " + encoder.classifier);
  }
  return encoder;
}

std::string HeadOf(int64_t outputs) {
  return fmt::format(
      R"(layer {{ name: "{}" type: kInnerProduct innerproduct_conf {{ num_output: {} }} }})",
      kHeadLayer, outputs);
}

std::string ActivationOf(const Settings& config, const std::string& key, const std::string& usual) {
  const std::string name = config.Text(key, usual);
  if (name == "gelu") return "type: kGELU";
  if (name == "gelu_new" || name == "gelu_pytorch_tanh")
    return "type: kGELU gelu_conf { approximate: true }";
  if (name == "relu") return "type: kReLU";
  if (name != "silu" && name != "swish") config.Refuse(key, "gelu, gelu_new, relu and silu");
  return "type: kSiLU";
}

}  // namespace singa::models
