#include "models/published_model.h"

#include <algorithm>
#include <ranges>

#include "core/check.h"
#include "core/text.h"
#include "data/text/tokenizer/tokenizer.h"
#include "models/encoders/encoder_model.h"
#include "models/encoders/transformer.h"
#include "models/language_model.h"

namespace singa::models {
namespace {

std::optional<std::string> FindWordPieces(const io::ModelFolder& folder) {
  const std::optional<std::string> vocab = folder.FindText("vocab.txt");
  if (!vocab) return std::nullopt;
  const Settings conf = FindSettings(folder, "tokenizer_config.json").value_or(Settings("{}", ""));
  // Other classes, such as that for Japanese, cut words in ways of their own.
  const std::string kind = conf.Text("tokenizer_class", "BertTokenizer");
  if (!kind.starts_with("BertTokenizer") && !kind.starts_with("DistilBertTokenizer"))
    conf.Refuse("tokenizer_class", "any tokenizer.json, and BERT's vocab.txt");
  data::WordPieceOptions options{.lowercase = conf.Flag("do_lower_case", true),
                                 .split_chinese = conf.Flag("tokenize_chinese_chars", true)};
  if (conf.Has("strip_accents")) options.strip_accents = conf.Flag("strip_accents", true);
  return data::TokenizerJsonOfWordPieces(*vocab, options, folder.source() + "/vocab.txt");
}

std::optional<std::string> FindTokenizerFiles(const io::ModelFolder& folder) {
  if (std::optional<std::string> whole = folder.FindText("tokenizer.json")) return whole;
  // Only these families' ways of cutting words go without saying.
  const std::optional<Settings> config = FindSettings(folder, "config.json");
  const std::string type = config ? config->Text("model_type", "") : "";
  if (type == "bert" || type == "distilbert") return FindWordPieces(folder);
  if (type != "gpt2") return std::nullopt;
  const std::optional<std::string> vocab = folder.FindText("vocab.json");
  const std::optional<std::string> merges = folder.FindText("merges.txt");
  if (!vocab || !merges) return std::nullopt;
  return data::TokenizerJsonOf(*vocab, *merges, folder.source() + "/vocab.json",
                               folder.source() + "/merges.txt");
}

void SetDropout(float ratio, LayerProto& layer) {
  if (layer.type() == kDropout) layer.mutable_dropout_conf()->set_dropout_ratio(ratio);
  if (layer.has_attention_conf()) layer.mutable_attention_conf()->set_dropout_ratio(ratio);
  for (LayerProto& inner : *layer.mutable_layer()) SetDropout(ratio, inner);
}

void Freeze(const std::string& path, LayerProto& model) {
  LayerProto* layer = &model;
  for (const auto& part : std::views::split(path, '.')) {
    const std::string name(part.begin(), part.end());
    std::vector<std::string> names;
    for (const LayerProto& inner : layer->layer()) names.push_back(inner.name());
    const auto found = std::ranges::find(names, name);
    RequireField(found != names.end(), "pretrained_conf.freeze",
                 "the model has no layer \"{}\"; in the place of \"{}\" it has {}", path, name,
                 names.empty() ? "nothing" : ListSome(names));
    layer = layer->mutable_layer(static_cast<int>(found - names.begin()));
  }
  layer->set_frozen(true);
}

}  // namespace

std::optional<Settings> FindSettings(const io::ModelFolder& folder, const std::string& file) {
  const std::optional<std::string> text = folder.FindText(file);
  if (!text) return std::nullopt;
  return Settings(*text, folder.source() + "/" + file);
}

Settings SettingsOf(const io::ModelFolder& folder, const std::string& file) {
  std::optional<Settings> settings = FindSettings(folder, file);
  if (!settings) Fail("{}: it has no {}, which singa builds the model from", folder.source(), file);
  return *std::move(settings);
}

std::string ForStoring(const Settings& settings) {
  nlohmann::json json = settings.json();
  json.erase("_name_or_path");
  if (json.contains("pretrained_cfg") && json["pretrained_cfg"].is_object())
    json["pretrained_cfg"].erase("file");
  return json.dump();
}

void SetOrigin(const io::ModelFolder& folder, const Settings& config, LayerProto& block) {
  block.mutable_pretrained_conf()->set_config(ForStoring(config));
  block.mutable_pretrained_conf()->set_base(folder.public_name());
}

JobProto DescribePublished(const io::ModelFolder& folder) {
  const Settings config = SettingsOf(folder, "config.json");
  const std::optional<Encoder> encoder = EncoderOf(config);
  return encoder ? DescribeEncoder(folder, config, *encoder)
                 : DescribeLanguageModel(folder, config);
}

io::TensorFile ReadParams(const io::ModelFolder& folder) {
  const Settings config = SettingsOf(folder, "config.json");
  const std::optional<Encoder> encoder = EncoderOf(config);
  return encoder ? ReadEncoderParams(folder, config, *encoder) : ReadLanguageParams(folder, config);
}

std::optional<std::string> FindTokenizer(const io::ModelFolder& folder) {
  std::optional<std::string> text = FindTokenizerFiles(folder);
  const bool sentences = text && folder.Find("modules.json");
  const auto conf = sentences ? FindSettings(folder, "sentence_bert_config.json") : std::nullopt;
  if (!conf || !conf->Flag("do_lower_case", false)) return text;
  // sentence-transformers lowers a text before the tokenizer sees it.
  nlohmann::json json = Settings(*text, folder.source() + "/tokenizer.json").json();
  nlohmann::json steps = nlohmann::json::array({{{"type", "Lowercase"}}});
  if (!json["normalizer"].is_null()) steps.push_back(json["normalizer"]);
  json["normalizer"] = {{"type", "Sequence"}, {"normalizers", steps}};
  return json.dump();
}

bool IsUnexpandedModel(const LayerProto& layer) { return layer.type() == kPretrained; }

void ExpandModel(LayerProto& layer, const LayerProto& block) {
  const PretrainedProto own = layer.pretrained_conf();
  layer.set_type(kBlock);
  *layer.mutable_layer() = block.layer();
  *layer.mutable_pretrained_conf() = block.pretrained_conf();
  if (own.has_dropout_ratio() || layer.frozen()) SetDropout(own.dropout_ratio(), layer);
  for (const std::string& path : own.freeze()) Freeze(path, layer);
  if (!own.first_token()) return;
  const std::optional<Encoder> encoder = EncoderIn(block);
  RequireField(encoder && encoder->reads_text(), "pretrained_conf.first_token",
               "first_token is for an encoder of text");
  *layer.mutable_layer()->rbegin()->mutable_layer() = ParseLayers(kFirstTokenPooling, "").layer();
}

}  // namespace singa::models
