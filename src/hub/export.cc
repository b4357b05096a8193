#include "singa/tools/export.h"

#include "config/queries.h"
#include "core/check.h"
#include "core/text.h"
#include "hub/formats.h"
#include "models/encoders/encoder_model.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa {

LanguageExportSummary ExportLanguageModel(const std::filesystem::path& model,
                                          const std::filesystem::path& result,
                                          const LanguageExportOptions& options) {
  const bool gguf = options.format == ExportFormat::kGguf;
  Require(options.dtype != (gguf ? ExportDType::kBf16 : ExportDType::kQ8Blocks),
          "the dtype of this format is {}", gguf ? "f32, f16 or q8_0" : "f32, bf16 or f16");
  const std::string ending = Lowered(result.extension());
  Require(ending != ".onnx" && ending != ".safetensors" && (gguf || ending != ".gguf"),
          "{}: the result is {}, and this is the name of another format's file", result.string(),
          gguf ? "GGUF" : "a folder");
  const io::Path path = ModelPathIn(model);
  io::TensorFile file = ReadModel(path);
  const JobProto job = JobOf(file, path.string());
  const LayerProto* const block = FindPretrained(job.neuralnet());
  if (const auto encoder = block != nullptr ? models::EncoderIn(*block) : std::nullopt) {
    Require(options.format == ExportFormat::kHf,
            "{}: this format is for language models; export an encoder with --format hf or onnx",
            path.string());
    return hub::WriteClassifier(file, path.string(), *encoder, options.dtype, result);
  }
  const hub::SourceModel source(std::move(file), path.string());
  if (gguf) return hub::WriteGguf(source, options.dtype, result);
  return options.format == ExportFormat::kPeft ? hub::WritePeft(source, options.dtype, result)
                                               : hub::WriteHf(source, options.dtype, result);
}

}  // namespace singa
