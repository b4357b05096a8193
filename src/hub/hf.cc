#include "core/check.h"
#include "hub/chat_files.h"
#include "hub/encoding.h"
#include "hub/formats.h"
#include "hub/result_folder.h"

namespace singa::hub {
namespace {

nlohmann::json HfConfigOf(const SourceModel& model, ExportDType dtype) {
  nlohmann::json config = model.config().json();
  // These name code that the folder lacks, and ways to sample that singa does not use.
  for (const char* key : {"auto_map", "tokenizer_class", "task_specific_params"}) config.erase(key);
  config.update(TokenIdsOf(model));
  SetDType(dtype, config);
  return config;
}

}  // namespace

LanguageExportSummary WriteHf(const SourceModel& model, ExportDType dtype, const io::Path& folder) {
  FolderContent content{"model.safetensors", {}, ChatFilesOf(model), {}, model.context_length()};
  content.texts["config.json"] = Printed(HfConfigOf(model, dtype));
  for (const auto& [param, tensor] : model.MergedWeights()) {
    const std::string name = model.PublishedName(param);
    content.tensors[name] = Encoded(tensor, dtype, fmt::format("{}: \"{}\"", model.source(), name));
  }
  return WriteFolder(model.source(), model.job(), content, folder);
}

}  // namespace singa::hub
