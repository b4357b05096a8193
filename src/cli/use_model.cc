// The commands that take a model.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/format.h"
#include "singa/job/model.h"

namespace singa::cli {
namespace {

Model LoadModel(const Arguments& arguments) {
  return Model::Load(arguments.file, {arguments.device, arguments.overrides});
}

std::string CsvCell(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string cell = "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

/// Of equal probabilities the higher class wins, as it does in the accuracy.
int64_t BestClass(std::span<const float> probabilities) {
  return probabilities.rend() - std::max_element(probabilities.rbegin(), probabilities.rend()) - 1;
}

std::string CsvHeader(const Model& model) {
  std::string header = model.classifies() ? "input,row,class" : "input,row";
  for (int64_t i = 0; i < model.output_size(); ++i) {
    header += fmt::format(",{}{}", model.classifies() ? 'p' : 'y', i);
  }
  return header + '\n';
}

}  // namespace

int Test(const Arguments& arguments) {
  const Report report = LoadModel(arguments).Test(
      arguments.inputs.empty() ? "" : arguments.inputs.front(), arguments.labels);
  fmt::print("{}\n", arguments.json ? report.ToJson() : report.ToString());
  return 0;
}

int Predict(const Arguments& arguments) {
  const Model model = LoadModel(arguments);
  const bool classifies = model.classifies();
  // Rows are printed as they come. The opening waits for the first, so that a bad file prints
  // nothing.
  std::string before = arguments.json ? "{\"predictions\":[" : CsvHeader(model);
  for (const std::string& input : arguments.inputs) {
    const std::string name = CsvCell(input);
    int64_t row = 0;
    model.PredictFile(input, [&](std::span<const float> values) {
      ++row;
      if (arguments.json) {
        Json entry = {{"input", input}, {"row", row}};
        if (classifies) entry["class"] = BestClass(values);
        entry[classifies ? "probabilities" : "values"] = std::vector(values.begin(), values.end());
        fmt::print("{}{}", before, ToLine(entry));
      } else {
        fmt::print("{}{},{},{}{}\n", before, name, row,
                   classifies ? fmt::format("{},", BestClass(values)) : "", fmt::join(values, ","));
      }
      before = arguments.json ? "," : "";
    });
  }
  if (arguments.json) fmt::print("]}}\n");
  return 0;
}

int Generate(const Arguments& arguments) {
  // One sequence is one batch, so it gets all the threads.
  const Model model =
      Model::Load(arguments.file, {arguments.device, arguments.overrides, INT32_MAX});
  GenerateOptions options = arguments.generate;
  if (arguments.json) {
    fmt::print("{}\n", ToLine({{"prompt", options.prompt}, {"text", model.Generate(options)}}));
    return 0;
  }
  std::string pending =
      options.prompt;  // It waits for the first token, so that an error prints nothing.
  options.on_token = [&](std::string_view token) {
    fmt::print("{}{}", std::exchange(pending, ""), token);
    std::fflush(stdout);
  };
  model.Generate(options);
  fmt::print("{}\n", pending);
  return 0;
}

}  // namespace singa::cli
