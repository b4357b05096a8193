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
  // transformers computes in this type. The second key is that of its older versions.
  const std::map<ExportDType, const char*> names = {{ExportDType::kF32, "float32"},
                                                    {ExportDType::kBf16, "bfloat16"},
                                                    {ExportDType::kF16, "float16"}};
  config["dtype"] = config["torch_dtype"] = names.at(dtype);
  return config;
}

}  // namespace

LanguageExportSummary WriteHf(const SourceModel& model, ExportDType dtype, const io::Path& folder) {
  FolderContent content{"model.safetensors", {}, "config.json", Printed(HfConfigOf(model, dtype))};
  for (const auto& [param, tensor] : model.MergedWeights()) {
    const std::string name = model.PublishedName(param);
    content.tensors[name] = Encoded(tensor, dtype, fmt::format("{}: \"{}\"", model.source(), name));
  }
  return WriteFolder(model, content, folder);
}

}  // namespace singa::hub
