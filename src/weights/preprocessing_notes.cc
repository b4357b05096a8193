#include "weights/preprocessing_notes.h"

#include "core/check.h"
#include "io/folder.h"
#include "io/prototxt/prototxt.h"
#include "models/encoders/preprocessing.h"
#include "models/published_model.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"

namespace singa {
namespace {

constexpr const char* kPreprocessingKey = "singa.preprocessing";

LayerProto PicturesFor(const io::ModelFolder& folder) {
  const auto settings = [&](const char* name) {
    return models::Settings(folder.FindText(name).value_or("{}"), folder.source() + "/" + name);
  };
  LayerProto input;
  input.set_type(kImageInput);
  const models::Settings config = settings("config.json");
  if (folder.Find("preprocessor_config.json")) {
    models::TakeProcessor(settings("preprocessor_config.json"), config, input);
    return input;
  }
  Require(config.Has("pretrained_cfg"),
          "{} has no preprocessor_config.json, and no config.json of timm's; give --mean and --std",
          folder.source());
  models::TakePretrainedCfg(config.Object("pretrained_cfg"), input);
  return input;
}

}  // namespace

std::optional<LayerProto> FindPreprocessing(const io::Path& graph, bool needs_pictures,
                                            io::TensorFile& model) {
  io::Path path = std::filesystem::absolute(graph).lexically_normal().parent_path();
  if (path.filename() == "onnx" && !io::Exists(path / "config.json")) path = path.parent_path();
  const io::ModelFolder folder(path);
  std::optional<LayerProto> input =
      needs_pictures ? PicturesFor(folder) : IfReadable([&] { return PicturesFor(folder); });
  if (std::optional<std::string> tokenizer =
          input ? std::nullopt : IfReadable([&] {
                                   return models::FindTokenizer(folder);
                                 }).value_or(std::nullopt)) {
    StoreTokenizer(*std::move(tokenizer), model);
    input.emplace().set_type(kTableInput);
    input->mutable_text_conf()->set_unit(TextProto::kTokenizer);
  }
  return input;
}

void NotePreprocessing(const LayerProto& input, io::TensorFile& model) {
  model.metadata[kPreprocessingKey] = io::PrintPrototxt(input);
}

std::optional<LayerProto> NotedPreprocessing(const io::TensorFile& model) {
  if (!model.metadata.contains(kPreprocessingKey)) return std::nullopt;
  LayerProto input;
  io::ParsePrototxt(model.metadata.at(kPreprocessingKey), "its preprocessing", input);
  return input;
}

}  // namespace singa
