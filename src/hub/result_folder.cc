#include "hub/result_folder.h"

#include <algorithm>
#include <array>

#include "config/queries.h"
#include "core/check.h"
#include "io/folder.h"
#include "io/model_folder.h"
#include "weights/peft_adapter.h"

namespace singa::hub {
namespace {

namespace fs = std::filesystem;

/// In the metadata of the weights, it tells an export from a folder of someone else's.
constexpr const char* kExportKey = "singa.export";

/// Those that an export has or lacks, depending on its model.
constexpr std::array kOptionalFiles = {"tokenizer.json", "tokenizer_config.json",
                                       "chat_template.jinja", "generation_config.json",
                                       "preprocessor_config.json"};

bool IsExportedWeights(const io::Path& file) {
  try {
    return io::ReadMetadata(file).metadata.contains(kExportKey);
  } catch (const InputError&) {
    return false;
  }
}

/// Whether the model is in the folder, or has its base there.
bool NeedsFolder(const io::Path& source, const JobProto& job, const io::Path& folder) {
  std::vector<io::Path> needed = {source, source.parent_path()};
  if (io::ModelFolder::IsAt(source) && IsPeftAdapter(io::ModelFolder(source)))
    needed.emplace_back(BaseOfPeftAdapter(io::ModelFolder(source)).source());
  const auto is_folder = [&](const io::Path& path) {
    std::error_code ignored;
    return fs::equivalent(path, folder, ignored);
  };
  // A model knows the folder of its base only by the last part of its name.
  const bool adapts_it =
      job.has_lora_conf() &&
      FindPretrained(job.neuralnet())->pretrained_conf().base() == folder.filename().string();
  return adapts_it || std::ranges::any_of(needed, is_folder);
}

void RequireReplaceable(const std::string& source, const JobProto& job,
                        const FolderContent& content, const io::Path& folder,
                        const std::string& name) {
  if (!io::Exists(folder)) return;
  Require(io::IsFolder(folder),
          "{}: this is a file, and the result is a folder; choose another name", name);
  std::error_code ignored;
  Require(!fs::equivalent(folder, ".", ignored),
          "{}: the result would replace the working folder; name a folder in it", name);
  const std::vector<io::Path> entries = io::EntriesOf(folder);
  if (entries.empty()) return;
  Require(!NeedsFolder(source, job, folder),
          "{}: the result would replace its own input; choose another name", name);
  const bool exported = IsExportedWeights(folder / content.weights_file);
  for (const io::Path& entry : entries) {
    const std::string file = entry.filename();
    const bool ours = file == content.weights_file || content.texts.contains(file) ||
                      std::ranges::count(kOptionalFiles, file) > 0;
    Require(exported && ours && !io::IsFolder(entry),
            "{}: \"{}\" in this folder is no part of an export in this format, and would be lost; "
            "choose another name",
            name, file);
  }
}

}  // namespace

LanguageExportSummary WriteFolder(const std::string& source, const JobProto& job,
                                  const FolderContent& content, const io::Path& folder) {
  Require(!folder.empty(), "the folder to write has no name");
  std::error_code error;
  const io::Path place = (fs::weakly_canonical(fs::absolute(folder), error) / "").parent_path();
  Require<Error>(!error, "{}: cannot write: {}", folder.string(), error.message());
  RequireReplaceable(source, job, content, place, folder.string());

  io::TensorFile weights{content.metadata, content.tensors};
  weights.metadata.insert({{"format", "pt"}, {kExportKey, "1"}});
  // Removing the old folder takes its own staging path.
  const io::Path staged =
      io::StagingPath(place.parent_path() / ("new." + place.filename().string()));
  fs::remove_all(staged, error);
  io::MakeFolder(staged);
  try {
    if (io::Exists(place)) fs::permissions(staged, fs::status(place, error).permissions(), error);
    for (const auto& [name, text] : content.texts) io::WriteDurably(staged / name, text);
    io::WriteDurably(staged / content.weights_file, io::StreamTensors(weights));
    io::Remove(place);
    io::Publish(staged, place);
  } catch (...) {
    fs::remove_all(staged, error);
    throw;
  }
  LanguageExportSummary summary{.tensors = std::ssize(content.tensors),
                                .context_length = content.context_length};
  for (const auto& entry : content.tensors) summary.bytes += entry.second.bytes.size();
  return summary;
}

std::string Printed(const nlohmann::json& json) {
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

/// The second key is that of its older versions.
void SetDType(ExportDType dtype, nlohmann::json& config) {
  const std::map<ExportDType, const char*> names = {{ExportDType::kF32, "float32"},
                                                    {ExportDType::kBf16, "bfloat16"},
                                                    {ExportDType::kF16, "float16"}};
  config["dtype"] = config["torch_dtype"] = names.at(dtype);
}

std::string WithoutPadding(const std::string& tokenizer) {
  nlohmann::json whole = nlohmann::json::parse(tokenizer);
  if (whole["padding"].is_null() && whole["truncation"].is_null()) return tokenizer;
  whole["padding"] = whole["truncation"] = nullptr;
  return whole.dump();
}

}  // namespace singa::hub
