#pragma once

// Published models in the formats of other programs. docs/export.md describes them, and
// singa/tools/onnx.h has ONNX.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "singa/core/export.h"

namespace singa {

enum class ExportFormat : uint8_t {
  kHf,    ///< A folder for transformers or timm, with the adapters merged.
  kPeft,  ///< A folder with the adapters alone, which PEFT loads onto their base.
  kGguf,  ///< A file for llama.cpp, with the adapters merged.
};

/// The type of the stored weights. kBf16 is not for GGUF, and kQ8Blocks (Q8_0) is only for it.
enum class ExportDType : uint8_t { kF32, kBf16, kF16, kQ8Blocks };

struct LanguageExportOptions {
  ExportFormat format = ExportFormat::kHf;
  /// Any other makes a smaller result, which may answer unlike the model.
  ExportDType dtype = ExportDType::kF32;
};

/// Reads the words of `singa export --format` and `--dtype`, in any case. Either may be empty, and
/// the ending of `result` then chooses the format. Returns nothing for ONNX. Throws InputError.
SINGA_API std::optional<LanguageExportOptions> ChooseExport(const std::filesystem::path& result,
                                                            const std::string& format,
                                                            const std::string& dtype);

struct LanguageExportSummary {
  int64_t tensors = 0;
  uint64_t bytes = 0;  ///< Of the tensors.
  /// The most tokens that the result takes. In GGUF, a sliding window limits that. It is 0 for a
  /// model of images.
  int64_t context_length = 0;
  /// For adapters: the hub's model, as "hf:OWNER/NAME@COMMIT", or the name of the folder.
  std::string base = {};
};

/// Writes a model that has started from a published language model, with its tokenizer, chat
/// template and end tokens; or as kHf a classifier that has started from a published encoder, with
/// its labels and preprocessing. `model` is as for Model::Load. The result is whole or absent, and
/// replaces only an earlier one of its format. Throws InputError for a model that would behave
/// differently in that format, and Error if the result cannot be written. Threads may call it at
/// once, for different results.
SINGA_API LanguageExportSummary ExportLanguageModel(const std::filesystem::path& model,
                                                    const std::filesystem::path& result,
                                                    const LanguageExportOptions& options = {});

}  // namespace singa
