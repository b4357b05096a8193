#include <map>

#include "core/check.h"
#include "core/text.h"
#include "singa/tools/export.h"

namespace singa {

std::optional<LanguageExportOptions> ChooseExport(const std::filesystem::path& result,
                                                  const std::string& format,
                                                  const std::string& dtype) {
  const std::map<std::string, ExportFormat> formats = {
      {"hf", ExportFormat::kHf}, {"peft", ExportFormat::kPeft}, {"gguf", ExportFormat::kGguf}};
  const std::map<std::string, ExportDType> dtypes = {{"f32", ExportDType::kF32},
                                                     {"bf16", ExportDType::kBf16},
                                                     {"f16", ExportDType::kF16},
                                                     {"q8_0", ExportDType::kQ8Blocks}};
  const auto type = dtypes.find(dtype.empty() ? "f32" : Lowered(dtype));
  Require(type != dtypes.end(), "--dtype is \"{}\", and must be f32, bf16, f16 or q8_0", dtype);
  std::string name = Lowered(format);
  if (name.empty()) name = Lowered(result.extension()) == ".gguf" ? "gguf" : "onnx";
  if (name == "onnx") {
    Require(type->second == ExportDType::kF32,
            "ONNX is written in f32; --dtype is for hf, peft and gguf");
    return std::nullopt;
  }
  Require(formats.contains(name), "--format is \"{}\", and must be onnx, hf, peft or gguf", format);
  return LanguageExportOptions{formats.at(name), type->second};
}

}  // namespace singa
