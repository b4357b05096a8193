#include "weights/preprocessing_notes.h"

#include "io/folder.h"
#include "io/prototxt/prototxt.h"
#include "models/encoders/preprocessing.h"
#include "models/published_model.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"

namespace singa {
namespace {

constexpr const char* kPreprocessingKey = "singa.preprocessing";

}  // namespace

std::optional<LayerProto> FindPreprocessing(const io::Path& graph, bool needs_pictures,
                                            io::TensorFile& model) {
  io::Path path = std::filesystem::absolute(graph).lexically_normal().parent_path();
  if (path.filename() == "onnx" && !io::Exists(path / "config.json")) path = path.parent_path();
  const io::ModelFolder folder(path);
  if (needs_pictures) return models::PictureInputFor(folder);
  if (auto pictures = IfReadable([&] { return models::PictureInputFor(folder); })) return pictures;
  std::optional<std::string> tokenizer =
      IfReadable([&] { return models::FindTokenizer(folder); }).value_or(std::nullopt);
  if (!tokenizer) return std::nullopt;
  StoreTokenizer(*std::move(tokenizer), model);
  return models::TokenizedTableInput();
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
