#include "hub/source_model.h"

#include <algorithm>

#include "config/queries.h"
#include "data/format.h"
#include "io/prototxt/prototxt.h"
#include "models/family.h"
#include "net/layer_registry.h"
#include "weights/model_file.h"

namespace singa::hub {
namespace {

const LayerProto& PretrainedBlockOf(const JobProto& job, const std::string& source) {
  const LayerProto* const block = FindPretrained(job.neuralnet());
  if (block == nullptr) {
    Fail(
        "{}: this format is for a model that has started from a published one; "
        "export any other with --format onnx",
        source);
  }
  return *block;
}

const TextProto& TextOf(const JobProto& job, const io::TensorFile& file,
                        const std::string& source) {
  const PhaseFilter predicts(job.neuralnet(), NetPhase::kPredict);
  const auto& layers = job.neuralnet().layer();
  const auto input = std::ranges::find_if(layers, [&](const LayerProto& layer) {
    return predicts(layer) && data::HasRowsOfText(layer);
  });
  Require(input != layers.end() && file.tensors.contains(kTokenizerTensor),
          "{}: its input has no tokenizer.json, which this format needs; use --format onnx",
          source);
  return input->text_conf();
}

void RequireFamilyNet(const SourceModel& model) {
  const auto refuse = [&](const std::string& layer) {
    RefuseLayer(model.source(), layer, model.family());
  };
  LayerProto published;
  io::ParsePrototxt(models::ArchitectureOf(model.config()).layers, model.source(), published);
  published.set_name(models::kModelBlock);
  published.set_type(model.block().type());
  *published.mutable_srclayers() = model.block().srclayers();
  if (const std::string layer = FirstChangedLayer(model.block(), published); !layer.empty())
    refuse(layer);

  const PhaseFilter predicts(model.job().neuralnet(), NetPhase::kPredict);
  for (const LayerProto& layer : model.job().neuralnet().layer()) {
    if (!predicts(layer) || data::HasRowsOfText(layer) || layer.has_pretrained_conf()) continue;
    const LayerRole role = BuiltinKindOf(layer).traits.role;
    const bool reads_scores = layer.srclayers().empty() || layer.srclayers(0) == published.name();
    if (!reads_scores || (role != LayerRole::kLoss && role != LayerRole::kMetric))
      refuse(layer.name().empty() ? TypeName(layer) : layer.name());
  }
}

}  // namespace

SourceModel::SourceModel(io::TensorFile file, std::string source)
    : source_(std::move(source)),
      file_(std::move(file)),
      job_(JobOf(file_, source_)),
      block_(PretrainedBlockOf(job_, source_)),
      text_(TextOf(job_, file_, source_)),
      config_(block_.pretrained_conf().config(), source_ + ": its config.json"),
      encoder_(std::make_shared<data::Vocabulary>(std::make_shared<data::Tokenizer>(
                   file_.tensors.at(kTokenizerTensor).bytes.ToString(),
                   source_ + ": its tokenizer.json")),
               text_) {
  RequireFamilyNet(*this);
}

int64_t SourceModel::context_length() const {
  return text_.has_context_length() ? text_.context_length() : text_.length();
}

std::map<std::string, std::string> SourceModel::SpecialTokens() const {
  std::map<std::string, std::string> tokens;
  for (const SpecialTokenProto& token : text_.special_token()) tokens[token.name()] = token.text();
  if (!encoder_.end_ids().empty())
    tokens.try_emplace("eos_token", tokenizer().Spelling(encoder_.end_ids().front()));
  return tokens;
}

std::optional<int32_t> SourceModel::IdOf(const std::string& name) const {
  const auto tokens = SpecialTokens();
  return tokens.contains(name) ? tokenizer().Find(tokens.at(name)) : std::nullopt;
}

std::string SourceModel::TemplateFor(const std::map<std::string, std::string>& provided,
                                     const std::string& prefix) const {
  const auto quoted = [](const std::string& text) {
    return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  auto needed = SpecialTokens();
  for (const auto& entry : provided) needed.try_emplace(entry.first, "");
  // The line break after a statement is not written.
  std::string start;
  for (const auto& [name, text] : needed) {
    const bool given = provided.contains(name) && provided.at(name) == text;
    if (!given && text_.chat_template().find(name) != std::string::npos)
      start += fmt::format("{{% set {} = {} %}}\n", name, quoted(text));
  }
  if (!prefix.empty()) start += "{% if true %}{{ " + quoted(prefix) + " }}{% endif %}\n";
  return start + text_.chat_template();
}

std::string SourceModel::PublishedName(const std::string& param) const {
  const std::string_view block = models::kModelBlock;
  return family() == "gpt2" && param.starts_with(block) ? "transformer" + param.substr(block.size())
                                                        : param;
}

}  // namespace singa::hub
