#include "models/family.h"

#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/text.h"
#include "models/encoders/encoder.h"

namespace singa::models {

Architecture ArchitectureOf(const Settings& config) {
  const std::map<std::string, Architecture (*)(const Settings&)> families = {
      {"gpt2", Gpt2}, {"llama", Llama}, {"mistral", Mistral}, {"qwen2", Qwen2}, {"qwen3", Qwen3}};
  const auto family = families.find(config.Text("model_type"));
  if (family == families.end()) {
    std::vector<std::string> names = EncoderTypes();
    for (const auto& entry : families) names.push_back(entry.first);
    std::ranges::sort(names);
    config.Refuse("model_type", ListSome(names, names.size()));
  }
  const auto predicts_tokens = [](const nlohmann::json& value) {
    const std::string name = value.is_string() ? value.get<std::string>() : "";
    return name.ends_with("ForCausalLM") || name.ends_with("Model");
  };
  const nlohmann::json classes = config.json().value("architectures", nlohmann::json());
  if (!std::all_of(classes.begin(), classes.end(), predicts_tokens))
    config.Refuse("architectures", "this family only as a language model");
  config.RequireUsual("quantization_config", nullptr);
  return family->second(config);
}

std::string HeadLayer(int64_t vocabulary, const std::string& tied_weight) {
  return fmt::format(R"(
    layer {{ name: "lm_head" type: kDense innerproduct_conf {{ num_output: {} bias_term: false }}
             param {{ {}: "{}" }} }})",
                     vocabulary, tied_weight.empty() ? "name" : "share_from",
                     tied_weight.empty() ? kHeadWeight : tied_weight);
}

std::string ParamNameFor(std::string tensor) {
  if (tensor.starts_with("lm_head.")) return tensor;
  if (tensor.starts_with("model.") || tensor.starts_with("transformer."))
    tensor.erase(0, tensor.find('.') + 1);
  return JoinPath(kModelBlock, tensor);
}

void NameAsParams(io::TensorFile& file) {
  for (auto& [name, tensor] : std::exchange(file.tensors, {})) {
    const bool buffer = name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
                        name.ends_with(".inv_freq");
    if (!buffer) file.tensors[ParamNameFor(name)] = std::move(tensor);
  }
}

}  // namespace singa::models
