// The commands that convert models from and to the formats of other programs.

#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/format.h"
#include "singa/tools/export.h"
#include "singa/tools/onnx.h"

namespace singa::cli {
namespace {

void ExportAs(const LanguageExportOptions& options, const Arguments& arguments) {
  const std::string format = arguments.format.empty() ? "gguf" : arguments.format;
  const std::string dtype = arguments.dtype.empty() ? "f32" : arguments.dtype;
  const LanguageExportSummary made = ExportLanguageModel(arguments.file, arguments.out, options);
  if (arguments.json) {
    Json result = {{"file", arguments.out},
                   {"format", format},
                   {"dtype", dtype},
                   {"tensors", made.tensors},
                   {"size_mb", Mebibytes(made.bytes)},
                   {"context_length", made.context_length}};
    if (!made.base.empty()) result["base"] = made.base;
    fmt::print("{}\n", ToLine(result));
    return;
  }
  fmt::print("{}: {} tensors in {}, {:.1f} MiB\n", arguments.out, made.tensors, dtype,
             Mebibytes(made.bytes));
  if (made.context_length > 0)
    fmt::print("  takes up to {} tokens\n", FormatCount(made.context_length));
  if (!made.base.empty()) fmt::print("  adapts {}; load that in float32\n", made.base);
}

}  // namespace

int Import(const Arguments& arguments) {
  const ImportSummary made = ImportOnnx(arguments.file, arguments.out, arguments.import_options);
  if (arguments.json) {
    const std::vector<int64_t> shape(made.input_shape.begin(), made.input_shape.end());
    fmt::print("{}\n", ToLine({{"file", arguments.out},
                               {"layers", made.layers},
                               {"weights", made.weights},
                               {"input_shape", shape},
                               {"output_size", made.output_size},
                               {"classifies", made.classifies},
                               {"inputs", made.inputs},
                               {"outputs", made.outputs},
                               {"per_sample", made.per_sample}}));
    return 0;
  }
  fmt::print("{}: {} layers, {} weights\n", arguments.out, made.layers, made.weights);
  for (const std::string& input : made.inputs) fmt::print("  takes {}\n", input);
  for (const std::string& output : made.outputs) fmt::print("  gives {}\n", output);
  fmt::print("  predicts {}{}\n",
             made.outputs.size() > 1 ? "the first, or those of --output, as " : "",
             made.classifies ? "the probabilities of classes"
                             : "those values; for their softmax, import with --classifier");
  if (made.per_sample)
    fmt::print("  runs once for each sample, as the graph takes no batch of any size\n");
  return 0;
}

int Export(const Arguments& arguments) {
  if (const auto options = ChooseExport(arguments.out, arguments.format, arguments.dtype)) {
    ExportAs(*options, arguments);
    return 0;
  }
  const ExportSummary made = ExportOnnx(arguments.file, arguments.out);
  if (arguments.format.empty() && !arguments.out.ends_with(".onnx") && arguments.device.on_notice)
    arguments.device.on_notice(arguments.out +
                               " is an ONNX file; --format chooses hf, peft or gguf instead");
  if (arguments.json) {
    fmt::print("{}\n", ToLine({{"file", arguments.out},
                               {"nodes", made.nodes},
                               {"inputs", made.inputs},
                               {"output", made.output},
                               {"difference", made.difference}}));
    return 0;
  }
  fmt::print("{}: {} nodes\n", arguments.out, made.nodes);
  for (const std::string& input : made.inputs) fmt::print("  takes {}\n", input);
  fmt::print("  gives {}\n", made.output);
  if (!made.data_file.empty()) fmt::print("  needs {} beside it\n", made.data_file.string());
  fmt::print("  read back, it agrees with the model within {:.1g}\n", made.difference);
  return 0;
}

}  // namespace singa::cli
