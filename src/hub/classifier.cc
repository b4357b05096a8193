// The folder from which transformers or timm loads a fine-tuned encoder.

#include <algorithm>
#include <cmath>

#include "config/queries.h"
#include "data/format.h"
#include "hub/encoding.h"
#include "hub/formats.h"
#include "hub/result_folder.h"
#include "models/encoders/encoder_model.h"
#include "models/encoders/preprocessing.h"
#include "models/family.h"
#include "ops/index/patch_positions.h"
#include "predict/scores/scorer.h"
#include "weights/image_depth.h"
#include "weights/model_file.h"

namespace singa::hub {
namespace {

/// A model that predicts as a published classifier of its family does.
class Classifier {
 public:
  Classifier(const io::TensorFile& file, std::string source, const models::Encoder& encoder)
      : file_(file),
        source_(std::move(source)),
        encoder_(encoder),
        job_(JobOf(file, source_)),
        config_(
            models::Settings(FindPretrained(job_.neuralnet())->pretrained_conf().config(), source_)
                .json()) {
    TakeLayers();
    weights_ = MergedWeightsOf(file, source_);
  }

  LanguageExportSummary Write(ExportDType dtype, const io::Path& folder) && {
    FolderContent content{"model.safetensors", {}, {}};
    Require(!HasDeepImages(file_),
            "{}: this format cannot read images of more than 8 bits, which Pillow would clip; use "
            "--format onnx",
            source_);
    UnscaleTargets();
    FoldTemperature();
    NameLabels();
    if (encoder_.reads_text()) {
      content.texts = TokenizerFiles();
      content.context_length = input_.text_conf().length();
    } else if (of_timm()) {
      for (const char* key : {"test_input_size", "test_crop_pct"})
        config_["pretrained_cfg"].erase(key);
      config_["pretrained_cfg"].update(models::PretrainedCfgOf(input_, source_));
    } else {
      content.texts["preprocessor_config.json"] = Printed(models::ProcessorOf(input_, source_));
      if (family() == "vit") ResizePositions();
      if (family() == "dinov2") config_["use_mask_token"] = false;  // Only pretraining needs it.
    }
    if (!of_timm()) SetDType(dtype, config_);
    content.texts["config.json"] = Printed(config_);
    for (const auto& [param, tensor] : weights_) {
      const std::string name = encoder_.PublishedName(param).value_or(param);
      content.tensors[name] = Encoded(tensor, dtype, fmt::format("{}: \"{}\"", source_, name));
      if (!name.ends_with(".running_mean")) continue;
      // PyTorch's batch norms count their batches, and timm insists on that tensor.
      content.tensors[name.substr(0, name.rfind('.')) + ".num_batches_tracked"] = {
          "I64", {}, std::string(sizeof(int64_t), '\0')};
    }
    return WriteFolder(source_, job_, content, folder);
  }

 private:
  bool of_timm() const { return encoder_.classifier.empty(); }
  std::string family() const { return config_.at(of_timm() ? "architecture" : "model_type"); }

  /// Finds the input and the loss, and requires the layers between them to be the family's.
  void TakeLayers() {
    const PhaseFilter predicts(job_.neuralnet(), NetPhase::kPredict);
    std::vector<LayerProto> layers;
    for (const LayerProto& layer : job_.neuralnet().layer()) {
      if (!predicts(layer) || Drops(layer)) continue;
      const LayerRole role = BuiltinKindOf(layer).traits.role;
      if (IsInput(layer)) {
        if (input_.has_name()) RefuseLayer(source_, layer.name(), family());
        input_ = layer;
      } else if (role == LayerRole::kLoss) {
        if (!layer.srclayers().empty() && layer.srclayers(0) != models::kHeadLayer)
          RefuseLayer(source_, layer.name(), family());
        probabilities_ = BuiltinKindOf(layer).probabilities;
        temperature_ = layer.softmaxloss_conf().temperature();
      } else if (role != LayerRole::kMetric) {
        layers.push_back(layer);
      }
    }
    Require(layers.back().name() == models::kHeadLayer,
            "{}: this format is for a classifier, whose last layer is named \"{}\"; `singa init "
            "--from` "
            "writes the job for one",
            source_, models::kHeadLayer);
    outputs_ = layers.back().innerproduct_conf().num_output();
    NetProto published = models::ParseLayers(
        fmt::format(R"(layer {{ name: "{}" type: kBlock {} }} {} {})", models::kModelBlock,
                    encoder_.layers, encoder_.before_head, models::HeadOf(outputs_)),
        source_);
    auto own = layers.begin();
    for (LayerProto& layer : *published.mutable_layer()) {
      if (Drops(layer)) continue;
      if (own == layers.end()) RefuseLayer(source_, models::kHeadLayer, family());
      if (!BuiltinKindOf(layer).multiplies && !IsBlock(layer)) layer.set_name(own->name());
      const std::string changed = FirstChangedLayer(*own++, layer);
      Require(!changed.starts_with("model.pooling"),
              "{}: transformers' classifiers read the first token, and this model pools its tokens "
              "in another way; train it with first_token: true in its pretrained_conf, or use "
              "--format onnx",
              source_);
      if (!changed.empty()) RefuseLayer(source_, changed, family());
    }
    if (own != layers.end()) RefuseLayer(source_, own->name(), family());
  }

  static bool Drops(const LayerProto& layer) {
    return layer.has_dropout_conf() && layer.srclayers().empty();
  }

  /// The other programs have no scale for real targets, so the head takes it over.
  void UnscaleTargets() {
    const auto& scales = data::TargetScalesOf(input_);
    if (scales.size() != outputs_) return;
    for (const std::string role : {"weight", "bias"}) {
      io::StoredTensor& tensor = weights_.at(JoinPath(models::kHeadLayer, role));
      std::vector<float> values = tensor.ToFloats();
      for (size_t i = 0; i < values.size(); ++i) {
        const ColumnProto& scale = scales[static_cast<int>(i * outputs_ / values.size())];
        values[i] =
            static_cast<float>(values[i] * scale.std() + (role == "bias" ? scale.mean() : 0));
      }
      tensor = io::StoredTensor::FromFloats(std::vector(tensor.shape), values);
    }
  }

  /// The same goes for the temperature of a calibrated softmax.
  void FoldTemperature() {
    if (temperature_ == 1) return;
    for (const char* role : {"weight", "bias"}) {
      io::StoredTensor& tensor = weights_.at(JoinPath(models::kHeadLayer, role));
      std::vector<float> values = tensor.ToFloats();
      for (float& value : values) value /= temperature_;
      tensor = io::StoredTensor::FromFloats(std::vector(tensor.shape), values);
    }
  }

  void NameLabels() {
    const bool classifies = probabilities_ == Probabilities::kSoftmax;
    const std::vector<std::string> names = OutputNamesOf(input_, outputs_, classifies);
    for (const char* key :
         {"id2label", "label2id", "num_labels", "label_descriptions", "finetuning_task"})
      config_.erase(key);
    const bool sigmoid = probabilities_ == Probabilities::kSigmoid;
    if (!of_timm() || !classifies) {
      config_["problem_type"] = classifies
                                    ? "single_label_classification"
                                    : (sigmoid ? "multi_label_classification" : "regression");
    }
    if (of_timm()) {
      config_["num_classes"] = config_["pretrained_cfg"]["num_classes"] = outputs_;
      config_["label_names"] = names;
      for (const char* key : {"label_offset", "label_names", "label_descriptions"})
        config_["pretrained_cfg"].erase(key);
      return;
    }
    config_["architectures"] = {encoder_.classifier};
    for (size_t i = 0; i < names.size(); ++i) {
      config_["id2label"][std::to_string(i)] = names[i];
      config_["label2id"][names[i]] = i;
    }
  }

  /// This class runs tokenizer.json as it is. A family's own class rebuilds the pipeline.
  TextFiles TokenizerFiles() const {
    const data::Tokenizer tokenizer(file_.tensors.at(kTokenizerTensor).bytes.ToString(), source_);
    nlohmann::json config = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                             {"model_input_names", {"input_ids", "attention_mask"}},
                             {"model_max_length", input_.text_conf().length()}};
    if (family() == "bert") config["model_input_names"].push_back("token_type_ids");
    for (const char* padding : {"<pad>", "[PAD]"}) {
      const std::optional<int32_t> id = tokenizer.Find(padding);
      if (id && tokenizer.IsSpecial(*id)) config["pad_token"] = padding;
    }
    return {{"tokenizer.json", WithoutPadding(tokenizer.json())},
            {"tokenizer_config.json", Printed(config)}};
  }

  /// transformers' ViT takes only images of the size that its table of positions is for.
  void ResizePositions() {
    const StoreProto& store = input_.store_conf();
    Require(store.shape(1) == store.shape(2),
            "{}: this format takes only square images for a ViT; use --format onnx", source_);
    config_["image_size"] = store.shape(1);
    io::StoredTensor& table = weights_.at("model.embeddings.position_embeddings");
    const int64_t before = table.shape[1];
    const int64_t width = table.shape[2];
    const int64_t side = store.shape(1) / encoder_.patch_size;
    const std::vector<float> matrix =
        ops::PositionResizingMatrix(std::llround(std::sqrt(before - 1)), side, side);
    const std::vector<float> old = table.ToFloats();
    std::vector<float> resized((1 + side * side) * width);
    for (int64_t at = 0; at < std::ssize(matrix); ++at) {
      for (int64_t k = 0; matrix[at] != 0 && k < width; ++k)
        resized[at / before * width + k] += matrix[at] * old[at % before * width + k];
    }
    table = io::StoredTensor::FromFloats(std::array{int64_t{1}, 1 + side * side, width}, resized);
  }

  const io::TensorFile& file_;
  const std::string source_;
  const models::Encoder& encoder_;
  const JobProto job_;
  nlohmann::json config_;
  LayerProto input_;
  Probabilities probabilities_ = Probabilities::kNone;
  float temperature_ = 1;
  int64_t outputs_ = 0;
  Tensors weights_;
};

}  // namespace

LanguageExportSummary WriteClassifier(const io::TensorFile& file, const std::string& source,
                                      const models::Encoder& encoder, ExportDType dtype,
                                      const io::Path& folder) {
  return Classifier(file, source, encoder).Write(dtype, folder);
}

}  // namespace singa::hub
