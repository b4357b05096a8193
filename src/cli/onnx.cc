// The commands that convert models from and to ONNX.

#include "cli/onnx.h"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include <csignal>

#include "cli/format.h"
#include "singa/tools/onnx.h"

namespace singa::cli {
namespace {

int Import(const Arguments& arguments) {
  std::signal(SIGXFSZ, SIG_IGN);
  const ImportSummary made = ImportOnnx(arguments.file, arguments.out, arguments.import_options);
  if (arguments.json) {
    const std::vector<int64_t> shape(made.input_shape.begin(), made.input_shape.end());
    fmt::print("{}\n", ToLine({{"model", arguments.out},
                               {"layers", made.layers},
                               {"values", made.values},
                               {"input_shape", shape},
                               {"output_size", made.output_size},
                               {"classifies", made.classifies}}));
    return 0;
  }
  fmt::print("{}: {} layers, {} weights\n  takes samples {}\n  predicts {} {}\n", arguments.out,
             made.layers, made.values, made.input_shape.ToString(), made.output_size,
             made.classifies ? "probabilities of classes; --no-classifier leaves the softmax out"
                             : "values; --classifier takes them for the scores of classes");
  return 0;
}

int Export(const Arguments& arguments) {
  std::signal(SIGXFSZ, SIG_IGN);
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

}  // namespace

void AddOnnxCommands(CLI::App& app, Arguments& arguments, int (*&command)(const Arguments&)) {
  CLI::App& in = *app.add_subcommand("import", "Make a model of an ONNX file");
  in.callback([&command] { command = Import; });
  in.add_option("FILE", arguments.file, "The ONNX file")->required()->type_name("");
  in.add_option("-o,--out", arguments.out, "The model to write")->required()->type_name("MODEL");
  ImportOptions& options = arguments.import_options;
  auto* classifier = in.add_flag_callback(
      "--classifier", [&options] { options.classifies = true; },
      "The output scores classes: predict their softmax");
  in.add_flag_callback(
        "--no-classifier", [&options] { options.classifies = false; },
        "Predict the output as it is")
      ->excludes(classifier);
  in.add_option("--shape", options.input_shape,
                "The shape of a sample, if the graph leaves it open")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("C,H,W");
  in.add_option("--until", options.until, "End at this tensor (default: the graph's output)")
      ->type_name("TENSOR");

  CLI::App& out = *app.add_subcommand("export", "Write a model as an ONNX file");
  out.callback([&command] { command = Export; });
  out.add_option("MODEL", arguments.file, "A model file, or a folder that holds one")
      ->required()
      ->type_name("");
  out.add_option("-o,--out", arguments.out, "The ONNX file to write")
      ->required()
      ->type_name("FILE");
  out.add_option("--plugin", arguments.plugins, "Load the shared library with the model's own loss")
      ->allow_extra_args(false)
      ->type_name("FILE");

  for (CLI::App* each : {&in, &out})
    each->add_flag("--json", arguments.json, "Print the result as one JSON object");
}

}  // namespace singa::cli
