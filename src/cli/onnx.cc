// The commands that convert models from and to ONNX.

#include "singa/tools/onnx.h"

#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/format.h"

namespace singa::cli {

int Import(const Arguments& arguments) {
  const ImportSummary made = ImportOnnx(arguments.file, arguments.out, arguments.import_options);
  if (arguments.json) {
    const std::vector<int64_t> shape(made.input_shape.begin(), made.input_shape.end());
    fmt::print("{}\n", ToLine({{"file", arguments.out},
                               {"layers", made.layers},
                               {"weights", made.weights},
                               {"input_shape", shape},
                               {"output_size", made.output_size},
                               {"classifies", made.classifies}}));
    return 0;
  }
  fmt::print("{}: {} layers, {} weights\n  takes samples {}\n  predicts {} {}\n", arguments.out,
             made.layers, made.weights, made.input_shape.ToString(), made.output_size,
             made.classifies ? "probabilities of classes; --no-classifier leaves the softmax out"
                             : "values; --classifier takes them for the scores of classes");
  return 0;
}

int Export(const Arguments& arguments) {
  const ExportSummary made = ExportOnnx(arguments.file, arguments.out);
  if (arguments.json) {
    fmt::print("{}\n", ToLine({{"file", arguments.out},
                               {"nodes", made.nodes},
                               {"inputs", made.inputs},
                               {"output", made.output}}));
    return 0;
  }
  fmt::print("{}: {} nodes\n", arguments.out, made.nodes);
  for (const std::string& input : made.inputs) fmt::print("  takes {}\n", input);
  fmt::print("  gives {}\n", made.output);
  return 0;
}

}  // namespace singa::cli
