#include "models/encoders/sentence_modules.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "models/published_model.h"

namespace singa::models {
namespace {

/// Several modes are joined, in the order of this list unless the file gives one.
std::string PoolingLayers(const Settings& conf) {
  const std::vector<std::array<std::string, 3>> known = {
      {"cls", "cls_token", "kFirst"},
      {"max", "max_tokens", "kMax"},
      {"mean", "mean_tokens", "kMean"},
      {"mean_sqrt_len_tokens", "mean_sqrt_len_tokens", "kSumOverRoot"}};
  conf.RequireUsual("pooling_mode_weightedmean_tokens", false);
  conf.RequireUsual("pooling_mode_lasttoken", false);
  std::vector<std::string> modes = conf.Texts("pooling_mode");
  for (const auto& [mode, flag, method] : known) {
    if (!conf.Has("pooling_mode") && conf.Flag("pooling_mode_" + flag, mode == "mean"))
      modes.push_back(mode);
  }
  if (modes.empty()) conf.Refuse("pooling_mode");
  std::string layers = R"(layer { name: "tokens" type: kBlock })";
  std::string sources;
  for (const std::string& mode : modes) {
    const auto found = std::ranges::find(known, mode, [](const auto& each) { return each[0]; });
    if (found == known.end())
      conf.Refuse("pooling_mode", "cls, max, mean and mean_sqrt_len_tokens");
    layers += fmt::format(R"(layer {{ name: "{}" type: kSequencePooling srclayers: "tokens"
                                      sequence_pooling_conf {{ method: {} }} }})",
                          mode, found->back());
    sources += fmt::format(R"( srclayers: "{}")", mode);
  }
  if (modes.size() == 1) return layers;
  return layers +
         fmt::format("layer {{ type: kConcate {} concate_conf {{ concate_dim: 1 }} }}", sources);
}

std::string DenseLayers(const Settings& conf, size_t number) {
  const std::string activation = conf.Text("activation_function", "Tanh");
  if (!activation.ends_with("Tanh") && !activation.ends_with("Identity"))
    conf.Refuse("activation_function", "Tanh and Identity");
  conf.RequireUsual("use_residual", false);
  return fmt::format(
      R"(layer {{ name: "dense{}" type: kInnerProduct innerproduct_conf {{ num_output: {} bias_term: {} }} }} {})",
      number, conf.Size("out_features"), conf.Flag("bias", true),
      activation.ends_with("Tanh") ? "layer { type: kTanh }" : "");
}

/// Divides by the Euclidean length, or by 1e-12 if that is larger.
constexpr const char* kNormalizeLayers = R"(layer {
    layer { name: "vector" type: kBlock }
    layer { type: kOp op_conf { name: "Pow" attribute { name: "value" value: 2 } } }
    layer { type: kOp op_conf { name: "Sum" } }
    layer { type: kOp op_conf { name: "Maximum" attribute { name: "value" value: 1e-24 } } }
    layer { name: "length" type: kOp op_conf { name: "Sqrt" } }
    layer { type: kOp srclayers: ["vector", "length"] op_conf { name: "Divide" } } })";

}  // namespace

SentenceModules::SentenceModules(const io::ModelFolder& folder) {
  const std::optional<std::string> list = folder.FindText("modules.json");
  if (!list) return;
  const std::vector<Settings> modules =
      Settings(R"({"modules": )" + *list + "}", folder.source() + "/modules.json")
          .Objects("modules");
  constexpr size_t kMostModules = 64;
  Require(modules.size() <= kMostModules, "{}/modules.json: it has more than {} modules",
          folder.source(), kMostModules);
  for (size_t i = 0; i < modules.size(); ++i) {
    const std::string type = modules[i].Text("type");
    const std::string path = modules[i].Text("path", "");
    const auto is = [&](const char* name) {
      return type.starts_with("sentence_transformers.") && type.ends_with(name);
    };
    if (i == 0 && is(".Transformer")) {
      modules[i].RequireUsual("path", "");
    } else if (i == 1 && is(".Pooling")) {
      layers = PoolingLayers(SettingsOf(folder, path + "/config.json"));
    } else if (i > 1 && is(".Dense")) {
      layers += DenseLayers(SettingsOf(folder, path + "/config.json"), dense_folders.size());
      dense_folders.push_back(path);
    } else if (i > 1 && is(".Normalize")) {
      layers += kNormalizeLayers;
    } else {
      modules[i].Refuse("type", "a Transformer, then a Pooling, and then Dense and Normalize");
    }
  }
  if (const auto conf = FindSettings(folder, "sentence_bert_config.json"))
    max_tokens = conf->Size("max_seq_length", max_tokens);
  if (const auto conf = FindSettings(folder, "config_sentence_transformers.json"))
    conf->RequireUsual("default_prompt_name", nullptr);
}

void SentenceModules::AddWeights(const io::ModelFolder& folder, io::TensorFile& file) const {
  for (size_t i = 0; i < dense_folders.size(); ++i) {
    const std::string name = dense_folders[i] + "/model.safetensors";
    const std::optional<io::Path> path = folder.Find(name);
    if (!path) Fail("{}: it has no {}, and singa reads no other weights", folder.source(), name);
    for (auto& [role, tensor] : io::ReadTensors(*path).tensors) {
      file.tensors[fmt::format("model.pooling.dense{}.{}", i, role.substr(role.rfind('.') + 1))] =
          std::move(tensor);
    }
  }
}

}  // namespace singa::models
