#include "models/encoders/encoder_model.h"

#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/format.h"
#include "data/table/text_table.h"
#include "io/prototxt/prototxt.h"
#include "models/encoders/preprocessing.h"
#include "models/encoders/sentence_modules.h"
#include "models/family.h"
#include "models/published_model.h"
#include "net/passes/passes.h"

namespace singa::models {
namespace {

constexpr int64_t kMostOutputs = 1 << 20;

/// Returns a name for each output of the model's head, and none if it has no head.
std::vector<std::string> PublishedLabels(const Settings& config, const Encoder& encoder) {
  const bool timm = encoder.classifier.empty();
  const char* const key = timm ? "num_classes" : "num_labels";
  if (timm ? config.json().value(key, nlohmann::json()) == 0
           : std::ranges::count(config.Texts("architectures"), encoder.classifier) == 0)
    return {};
  std::vector<std::string> names = config.Texts("label_names");
  const Settings by_id = config.Object("id2label");
  for (size_t i = names.size(); i < by_id.json().size(); ++i)
    names.push_back(by_id.Text(std::to_string(i)));
  const int64_t count = names.empty() ? config.Size(key, timm ? 1000 : 2) : std::ssize(names);
  if (count > kMostOutputs) config.Refuse(key);
  while (std::ssize(names) < count)
    names.push_back(fmt::format("{}{}", timm ? "" : "LABEL_", names.size()));
  // ImageNet has two cranes.
  std::set<std::string> seen;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!seen.insert(names[i]).second) names[i] += fmt::format(" ({})", i);
  }
  return names;
}

/// Gives the input the names of the outputs, and returns the type of the loss.
std::string TakeLabels(const Settings& config, std::span<const std::string> names,
                       LayerProto& input) {
  const std::string problem =
      config.Text("problem_type", names.size() == 1 ? "regression" : "single_label_classification");
  StoreProto& store = *input.mutable_store_conf();
  if (problem == "regression") {
    for (const std::string& name : names)
      (data::IsTable(input) ? input.mutable_table_conf()->add_target_scale()
                            : store.add_target_scale())
          ->set_name(name);
    return "kMSELoss";
  }
  store.mutable_class_name()->Add(names.begin(), names.end());
  if (problem == "single_label_classification") {
    store.set_published_classes(true);
    return "kSoftmaxLoss";
  }
  if (problem != "multi_label_classification") config.Refuse("problem_type");
  if (data::IsTable(input)) input.mutable_table_conf()->set_tag_separator("|;,");
  return "kBinaryCrossEntropyLoss";
}

LayerProto TextInputOf(const io::ModelFolder& folder, const Encoder& encoder, int64_t usual) {
  LayerProto input;
  input.set_type(kTableInput);
  TextProto& conf = *input.mutable_text_conf();
  conf.set_unit(TextProto::kTokenizer);
  auto length = static_cast<double>(std::min(usual, encoder.max_tokens));
  if (const auto tokenizer = FindSettings(folder, "tokenizer_config.json");
      tokenizer && usual == INT32_MAX)
    length = std::clamp(tokenizer->Real("model_max_length", length), 1.0, length);
  conf.set_length(static_cast<int32_t>(length));
  conf.set_context_length(static_cast<int32_t>(encoder.max_tokens));
  data::CompleteTextTable(input);
  return input;
}

LayerProto ImageInputOf(const io::ModelFolder& folder, const Settings& config,
                        const Encoder& encoder) {
  LayerProto input;
  input.set_type(kImageInput);
  if (encoder.classifier.empty()) {
    TakePretrainedCfg(config.Has("pretrained_cfg") ? config.Object("pretrained_cfg") : config,
                      input);
  } else {
    TakeProcessor(SettingsOf(folder, "preprocessor_config.json"), config, input);
  }
  return input;
}

/// Whether a tensor is a buffer, or serves a task of pretraining.
bool IsSpare(const std::string& name) {
  return std::ranges::any_of(
      std::array{"*.position_ids", "*.token_type_ids", "*.num_batches_tracked", "*.mask_token",
                 "cls.*", "lm_head.*", "vocab_*"},
      [&](const char* pattern) { return MatchPattern(pattern, name).has_value(); });
}

/// The first BERT's norms have a gamma and a beta.
std::string WithUsualRole(const std::string& name) {
  if (const auto runs = MatchPattern("*LayerNorm.gamma", name))
    return FillPattern("*LayerNorm.weight", *runs);
  if (const auto runs = MatchPattern("*LayerNorm.beta", name))
    return FillPattern("*LayerNorm.bias", *runs);
  return name;
}

/// Whether the parameter of that name would be of one of the layers.
bool BelongsTo(const std::set<std::string>& layers, const std::string& param) {
  for (size_t dot = param.find('.'); dot != std::string::npos; dot = param.find('.', dot + 1)) {
    if (layers.contains(param.substr(0, dot))) return true;
  }
  return false;
}

}  // namespace

NetProto ParseLayers(const std::string& layers, const std::string& source) {
  NetProto net;
  io::ParsePrototxt(layers, source, net);
  NameLayers(net);
  return net;
}

JobProto DescribeEncoder(const io::ModelFolder& folder, const Settings& config,
                         const Encoder& encoder) {
  const std::string source = folder.source() + "/config.json";
  const std::vector<std::string> labels = PublishedLabels(config, encoder);
  // A classifier reads the first token, whatever files lie beside it.
  std::optional<SentenceModules> modules;
  if (encoder.reads_text() && labels.empty()) modules.emplace(folder);
  LayerProto input = encoder.reads_text()
                         ? TextInputOf(folder, encoder, modules ? modules->max_tokens : INT32_MAX)
                         : ImageInputOf(folder, config, encoder);
  input.set_name("data");
  input.mutable_store_conf()->add_batchsize(encoder.reads_text() ? 32 : 8);
  std::string layers =
      fmt::format(R"(layer {{ name: "data" }} layer {{ name: "{}" type: kBlock {} }})", kModelBlock,
                  encoder.layers);
  if (!labels.empty()) {
    layers += fmt::format(R"({} {} layer {{ name: "loss" type: {} }})", encoder.before_head,
                          HeadOf(std::ssize(labels)), TakeLabels(config, labels, input));
  }
  JobProto job;
  NetProto& net = *job.mutable_neuralnet();
  io::ParsePrototxt(layers, source, net);
  *net.mutable_layer(0) = std::move(input);
  LayerProto& block = *net.mutable_layer(1);
  if (modules && !modules->layers.empty())
    *block.mutable_layer()->rbegin()->mutable_layer() =
        ParseLayers(modules->layers, source).layer();
  NameLayers(net);
  SetOrigin(folder, config, block);
  return job;
}

io::TensorFile ReadEncoderParams(const io::ModelFolder& folder, const Settings& config,
                                 const Encoder& encoder) {
  const JobProto job = DescribeEncoder(folder, config, encoder);
  std::set<std::string> layers = {kPreHeadLayer};  // A plain BERT has it, for a head to come.
  for (const LayerSpec& spec : ExpandBlocks(job.neuralnet(), NetPhase::kPredict))
    layers.insert(spec.proto.name());
  io::TensorFile file;
  std::vector<std::string> strays;
  for (auto& [name, tensor] : folder.ReadTensors().tensors) {
    if (IsSpare(name)) continue;
    const std::optional<std::string> own = encoder.OwnName(WithUsualRole(name));
    if (own && BelongsTo(layers, *own)) {
      file.tensors[*own] = std::move(tensor);
    } else if (!MatchPattern("*pooler.dense.*", name)) {
      strays.push_back(name);
    }
  }
  Require(strays.empty(), "{}: the net that its config.json describes has no place for {}",
          folder.source(), ListSome(strays, 4));
  if (encoder.reads_text() && !layers.contains(kHeadLayer))
    SentenceModules(folder).AddWeights(folder, file);
  return file;
}

std::optional<Encoder> EncoderIn(const LayerProto& block) {
  return EncoderOf(Settings(block.pretrained_conf().config(), "the model's config.json"));
}

}  // namespace singa::models
