#include "hub/chat_files.h"

#include <algorithm>

#include "hub/tokenizer_pipeline.h"

namespace singa::hub {
namespace {

/// Returns the special tokens that tokenizer_config.json may name. transformers would make an
/// added token of any other, and then cut texts differently.
std::map<std::string, std::string> DeclarableTokens(const SourceModel& model,
                                                    const TokenizerPipeline& pipeline) {
  std::map<std::string, std::string> tokens;
  for (const char* name : {"bos_token", "eos_token", "pad_token", "unk_token"}) {
    const std::optional<int32_t> id = model.IdOf(name);
    if (id && pipeline.IsAdded(model.tokenizer().Spelling(*id)))
      tokens[name] = model.tokenizer().Spelling(*id);
  }
  return tokens;
}

}  // namespace

nlohmann::json TokenIdsOf(const SourceModel& model) {
  nlohmann::json ids;
  for (const std::string name : {"bos_token", "pad_token"}) {
    const std::optional<int32_t> id = model.IdOf(name);
    ids[name + "_id"] =
        id ? nlohmann::json(*id) : model.config().json().value(name + "_id", nlohmann::json());
  }
  const std::span<const int32_t> ends = model.encoder().end_ids();
  nlohmann::json& eos = ids["eos_token_id"];
  for (const int32_t id : ends) eos.push_back(id);
  if (ends.size() == 1) eos = ends.front();
  return ids;
}

TextFiles ChatFilesOf(const SourceModel& model) {
  const TokenizerPipeline pipeline(model.tokenizer(), model.source());
  const auto tokens = DeclarableTokens(model, pipeline);
  // This class runs tokenizer.json as it is. A family's own class rebuilds the pipeline.
  nlohmann::json config = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                           {"clean_up_tokenization_spaces", false},
                           {"model_input_names", {"input_ids", "attention_mask"}},
                           {"model_max_length", model.context_length()}};
  config.update(nlohmann::json(tokens));
  // For qwen2, transformers takes Qwen's class whatever is named, unless there is an auto_map.
  if (model.family() == "qwen2" && !pipeline.IsQwens())
    config["auto_map"]["AutoTokenizer"] = {nullptr, "transformers.PreTrainedTokenizerFast"};

  // The base's sampling and penalties are left out, as singa generates without them.
  TextFiles files = {{"tokenizer.json", WithoutPadding(model.tokenizer().json())},
                     {"generation_config.json", Printed(TokenIdsOf(model))},
                     {"tokenizer_config.json", Printed(config)}};
  if (model.encoder().has_template()) files["chat_template.jinja"] = model.TemplateFor(tokens);
  return files;
}

}  // namespace singa::hub
