#include "models/language_model.h"

#include <algorithm>

#include "core/check.h"
#include "io/prototxt/prototxt.h"
#include "models/family.h"
#include "models/published_model.h"

namespace singa::models {
namespace {

/// A file has one template, or a list of named ones.
std::string TemplateIn(const Settings& tokenizer) {
  const nlohmann::json named = tokenizer.json().value("chat_template", nlohmann::json());
  if (!named.is_array()) return tokenizer.Text("chat_template", "");
  for (const nlohmann::json& entry : named) {
    if (entry.contains("name") && entry["name"] == "default" && entry.contains("template") &&
        entry["template"].is_string())
      return entry["template"];
  }
  tokenizer.Refuse("chat_template", "no way to choose among templates without a \"default\"");
}

void TakeSpecialTokens(const Settings& tokenizer, TextProto& conf) {
  for (const char* name : {"bos_token", "eos_token", "pad_token", "unk_token"}) {
    if (!tokenizer.Has(name)) continue;
    auto& tokens = *conf.mutable_special_token();
    const auto known = std::ranges::find(tokens, name, &SpecialTokenProto::name);
    SpecialTokenProto& token = known != tokens.end() ? *known : *tokens.Add();
    token.set_name(name);
    token.set_text(tokenizer.json()[name].is_object() ? tokenizer.Object(name).Text("content")
                                                      : tokenizer.Text(name));
  }
}

}  // namespace

void TakeChatSettings(const io::ModelFolder& folder, TextProto& conf) {
  const std::optional<Settings> tokenizer = FindSettings(folder, "tokenizer_config.json");
  if (!tokenizer || !tokenizer->Has("eos_token")) {
    if (const auto older = FindSettings(folder, "special_tokens_map.json"))
      TakeSpecialTokens(*older, conf);
  }
  if (tokenizer) TakeSpecialTokens(*tokenizer, conf);
  const std::optional<std::string> own = folder.FindText("chat_template.jinja");
  const std::string text = own || !tokenizer ? own.value_or("") : TemplateIn(*tokenizer);
  if (!text.empty()) conf.set_chat_template(text);
  const std::optional<Settings> generation = FindSettings(folder, "generation_config.json");
  if (!generation || !generation->Has("eos_token_id")) return;
  const std::vector<int32_t> ends = generation->Ids("eos_token_id");
  conf.mutable_end_token_id()->Assign(ends.begin(), ends.end());
}

JobProto DescribeLanguageModel(const io::ModelFolder& folder, const Settings& config) {
  constexpr int64_t kUsualLimit = 2048;
  const Architecture architecture = ArchitectureOf(config);
  JobProto job;
  io::ParsePrototxt(fmt::format(R"(neuralnet {{
      layer {{ name: "data" type: kTextInput store_conf {{ batchsize: 4 }}
               text_conf {{ unit: kTokenizer length: {} context_length: {} }} }}
      layer {{ name: "{}" type: kBlock {} }}
      layer {{ name: "loss" type: kSoftmaxLoss }} }})",
                                std::min(architecture.context_length, kUsualLimit),
                                architecture.context_length, kModelBlock, architecture.layers),
                    folder.source() + "/config.json", job);
  TextProto& text = *job.mutable_neuralnet()->mutable_layer(0)->mutable_text_conf();
  LayerProto& block = *job.mutable_neuralnet()->mutable_layer(1);
  SetOrigin(folder, config, block);
  TakeChatSettings(folder, text);
  const std::optional<Settings> generation = FindSettings(folder, "generation_config.json");
  if (generation) block.mutable_pretrained_conf()->set_generation_config(ForStoring(*generation));
  if (text.end_token_id().empty()) {
    for (const int32_t id : config.Ids("eos_token_id")) text.add_end_token_id(id);
  }
  return job;
}

io::TensorFile ReadLanguageParams(const io::ModelFolder& folder, const Settings& config) {
  const std::string tied = ArchitectureOf(config).tied_weight;
  io::TensorFile file = folder.ReadTensors();
  NameAsParams(file);
  if (tied.empty() || !file.tensors.contains(kHeadWeight)) return file;
  const io::StoredTensor head = file.tensors.extract(kHeadWeight).mapped();
  const auto [embedding, only_head] = file.tensors.try_emplace(ParamNameFor(tied), head);
  Require(only_head ||
              io::DigestOf({{}, {{"", head}}}) == io::DigestOf({{}, {{"", embedding->second}}}),
          "{}: config.json ties {} to the embedding, but their values differ; set "
          "tie_word_embeddings to false there",
          folder.source(), kHeadWeight);
  return file;
}

}  // namespace singa::models
