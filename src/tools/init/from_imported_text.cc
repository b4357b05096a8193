// Fine-tuning an imported encoder of text, whose graph takes the tensors that transformers names.

#include <algorithm>
#include <map>

#include "core/check.h"
#include "core/text.h"
#include "tools/init/job_text.h"
#include "tools/init/recipe.h"
#include "weights/preprocessing_notes.h"

namespace singa::init {
namespace {

/// The graph does not say how many positions it has, and each row is computed at this length.
constexpr int kMostTokens = 128;

constexpr const char* kMaskLayer = R"(
  layer { name: "token_mask" type: kOnnx srclayers: ["data:ids", "data:ids.length"] onnx_conf {
    source { name: "ids" type: 7 } source { name: "lengths" type: 7 } output: "mask"
    constant { name: "zero" type: 7 values: "0" } constant { name: "one" type: 7 values: "1" }
    node { op: "Shape" input: "ids" output: "shape" }
    node { op: "Gather" input: ["shape", "one"] output: "length" }
    node { op: "Range" input: ["zero", "length", "one"] output: "positions" }
    node { op: "Flatten" input: "lengths" output: "ends" }
    node { op: "Less" input: ["positions", "ends"] output: "mask" } } })";

}  // namespace

std::optional<StartingEncoder> FindImportedTextEncoder(const std::filesystem::path& path,
                                                       io::TensorFile file, JobProto job) {
  std::optional<LayerProto> input = NotedPreprocessing(file);
  const auto& fields = job.neuralnet().layer(0).store_conf().field();
  if (!input || !input->has_text_conf() ||
      std::ranges::count(fields, "input_ids", &FieldProto::name) == 0)
    return std::nullopt;
  const auto pads = [](const FieldProto& field) {
    return field.name() == "attention_mask" && field.varies();
  };
  Require(std::ranges::any_of(fields, pads),
          "{}: to train on texts, its graph needs an attention_mask and a free length",
          path.string());
  input->mutable_text_conf()->set_length(kMostTokens);
  *job.mutable_neuralnet()->add_layer() = *input;
  return StartingEncoder{
      PathToWrite(path), std::move(file), std::move(job), {.max_tokens = kMostTokens}, true};
}

void ReadTokensOfTable(const StartingEncoder& encoder, Recipe& recipe) {
  const std::map<std::string, std::string> sources = {{"data:input_ids", "data:ids"},
                                                      {"data:token_type_ids", "data:types"},
                                                      {"data:attention_mask", "token_mask"}};
  for (LayerProto& layer : recipe.layers) {
    for (std::string& source : *layer.mutable_srclayers()) {
      Require(!source.starts_with("data:") || sources.contains(source),
              "{}: a text does not give its input \"{}\"", encoder.path, source);
      if (sources.contains(source)) source = sources.at(source);
    }
  }
  const auto pooling = std::ranges::find(recipe.layers, kSequencePooling, &LayerProto::type);
  if (pooling != recipe.layers.end()) {
    pooling->add_srclayers(pooling[-1].name());
    pooling->add_srclayers("data:ids.length");
  }
  recipe.layers.insert(recipe.layers.begin(), ParseLayers(kMaskLayer).front());
  *recipe.input.mutable_text_conf() = encoder.job.neuralnet().layer().rbegin()->text_conf();
}

}  // namespace singa::init
