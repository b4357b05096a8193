#include "hub/result_folder.h"

#include <algorithm>

#include "core/check.h"
#include "hub/chat_files.h"
#include "io/folder.h"
#include "io/model_folder.h"
#include "weights/peft_adapter.h"

namespace singa::hub {
namespace {

namespace fs = std::filesystem;

/// In the metadata of the weights, it tells an export from a folder of someone else's.
constexpr const char* kExportKey = "singa.export";

bool IsExportedWeights(const io::Path& file) {
  try {
    return io::ReadMetadata(file).metadata.contains(kExportKey);
  } catch (const InputError&) {
    return false;
  }
}

/// Whether the model is in the folder, or has its base there.
bool NeedsFolder(const SourceModel& model, const io::Path& folder) {
  const io::Path source = model.source();
  std::vector<io::Path> needed = {source, source.parent_path()};
  if (io::ModelFolder::IsAt(source) && IsPeftAdapter(io::ModelFolder(source)))
    needed.emplace_back(BaseOfPeftAdapter(io::ModelFolder(source)).source());
  const auto is_folder = [&](const io::Path& path) {
    std::error_code ignored;
    return fs::equivalent(path, folder, ignored);
  };
  // A model knows the folder of its base only by the last part of its name.
  const bool adapts_it = model.job().has_lora_conf() &&
                         model.block().pretrained_conf().base() == folder.filename().string();
  return adapts_it || std::ranges::any_of(needed, is_folder);
}

void RequireReplaceable(const SourceModel& model, const FolderContent& content,
                        const io::Path& folder, const std::string& name) {
  if (!io::Exists(folder)) return;
  Require(io::IsFolder(folder),
          "{}: this is a file, and the result is a folder; choose another name", name);
  std::error_code ignored;
  Require(!fs::equivalent(folder, ".", ignored),
          "{}: the result would replace the working folder; name a folder in it", name);
  const std::vector<io::Path> entries = io::EntriesOf(folder);
  if (entries.empty()) return;
  Require(!NeedsFolder(model, folder),
          "{}: the result would replace its own input; choose another name", name);
  const bool exported = IsExportedWeights(folder / content.weights_file);
  for (const io::Path& entry : entries) {
    const std::string file = entry.filename();
    const bool ours = file == content.weights_file || file == content.config_file ||
                      std::ranges::count(kChatFileNames, file) > 0;
    Require(exported && ours && !io::IsFolder(entry),
            "{}: \"{}\" in this folder is no part of an export in this format, and would be lost; "
            "choose another name",
            name, file);
  }
}

}  // namespace

LanguageExportSummary WriteFolder(const SourceModel& model, const FolderContent& content,
                                  const io::Path& folder) {
  Require(!folder.empty(), "the folder to write has no name");
  std::error_code error;
  const io::Path place = (fs::weakly_canonical(fs::absolute(folder), error) / "").parent_path();
  Require<Error>(!error, "{}: cannot write: {}", folder.string(), error.message());
  RequireReplaceable(model, content, place, folder.string());

  TextFiles texts = ChatFilesOf(model);
  texts[content.config_file] = content.config;
  io::TensorFile weights{content.metadata, content.tensors};
  weights.metadata.insert({{"format", "pt"}, {kExportKey, "1"}});
  // Removing the old folder takes its own staging path.
  const io::Path staged =
      io::StagingPath(place.parent_path() / ("new." + place.filename().string()));
  fs::remove_all(staged, error);
  io::MakeFolder(staged);
  try {
    if (io::Exists(place)) fs::permissions(staged, fs::status(place, error).permissions(), error);
    for (const auto& [name, text] : texts) io::WriteDurably(staged / name, text);
    io::WriteDurably(staged / content.weights_file, io::StreamTensors(weights));
    io::Remove(place);
    io::Publish(staged, place);
  } catch (...) {
    fs::remove_all(staged, error);
    throw;
  }
  LanguageExportSummary summary{.tensors = std::ssize(content.tensors),
                                .context_length = model.context_length()};
  for (const auto& entry : content.tensors) summary.bytes += entry.second.bytes.size();
  return summary;
}

}  // namespace singa::hub
