// singa predict, in each of its formats.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "cli/commands.h"
#include "cli/format.h"
#include "cli/predict/forecast.h"
#include "cli/predict/predict_masks.h"
#include "cli/printable_streams.h"
#include "cli/text/predict_tokens.h"

namespace singa::cli {
namespace {

class Printer {
 public:
  Printer(const Model& model, const Arguments& arguments)
      : model_(model),
        arguments_(arguments),
        pending_(arguments.json ? "{\"predictions\":[" : (arguments.jsonl ? "" : CsvHeader())) {
    for (size_t i = 0; i < model.outputs().size(); ++i) classes_.push_back(model.class_names(i));
  }

  /// Rows are printed as they come. The opening waits for the first, so that a bad file prints
  /// nothing.
  void Print(const Prediction& result) {
    fmt::print("{}", std::exchange(pending_, arguments_.json ? "," : ""));
    if (arguments_.json || arguments_.jsonl) {
      fmt::print("{}{}", ToLine(ToJson(result)), arguments_.jsonl ? "\n" : "");
    } else {
      fmt::print("{}\n", fmt::join(ToCells(result), ","));
    }
  }

  bool has_printed() const { return pending_.empty() || pending_ == ","; }

  void Finish() const {
    if (arguments_.json) fmt::print("{}]}}\n", pending_ == "," ? "" : pending_);
  }

 private:
  int64_t top() const { return std::min(arguments_.top, model_.output_size()); }

  std::string CsvHeader() const {
    std::vector<std::string> cells = {"input", "row"};
    for (const std::string& name : arguments_.keep) cells.push_back(CsvCell(name));
    for (int64_t rank = 1; rank <= top(); ++rank)
      cells.push_back(rank == 1 ? "class,probability"
                                : fmt::format("class{0},probability{0}", rank));
    if (top() == 0 && model_.classifies()) cells.emplace_back("class");
    for (int64_t i = 0; top() == 0 && i < model_.output_size(); ++i) {
      const std::string& name = model_.output_names()[i];
      const bool numbered = name == std::to_string(i);
      cells.push_back(
          CsvCell((model_.classifies() ? (numbered ? "p" : "p_") : (numbered ? "y" : "")) + name));
    }
    return fmt::format("{}\n", fmt::join(cells, ","));
  }

  std::vector<std::string> ToCells(const Prediction& result) const {
    std::vector<std::string> cells = {CsvCell(result.source), std::to_string(result.row)};
    for (const std::string& cell : result.kept) cells.push_back(CsvCell(cell));
    if (!result.error.empty()) {
      cells.resize(cells.size() +
                   (top() > 0 ? 2 * top() : model_.output_size() + (model_.classifies() ? 1 : 0)));
      return cells;
    }
    if (top() > 0) {
      for (const Guess& guess : model_.TopClasses(result.values, top()))
        cells.push_back(fmt::format("{},{}", CsvCell(guess.name), guess.probability));
      return cells;
    }
    if (model_.classifies())
      cells.push_back(CsvCell(model_.TopClasses(result.values).front().name));
    const int64_t missing = model_.output_size() - std::ssize(result.values);
    if (missing < 0) {
      throw InputError(
          fmt::format("{}: row {} is longer than any in training, so its results do not fit "
                      "the columns; use --jsonl",
                      result.source, result.row));
    }
    cells.push_back(fmt::format("{}{}", fmt::join(result.values, ","), std::string(missing, ',')));
    return cells;
  }

  /// Adds the likeliest class of that output, or of each of its positions, if it has classes.
  void AddClasses(size_t output, std::span<const float> values, Json& entry) const {
    const std::vector<std::string>& names = classes_[output];
    for (size_t at = 0; !names.empty() && at < values.size(); at += names.size()) {
      const std::span<const float> row = values.subspan(at, names.size());
      const std::string& best = names[row.rend() - std::max_element(row.rbegin(), row.rend()) - 1];
      if (model_.outputs()[output].shape.rank() == 1) {
        entry["class"] = best;
      } else {
        entry["classes"].push_back(best);
      }
    }
  }

  Json ToJson(const Prediction& result) const {
    Json entry = {{"input", result.source}, {"row", result.row}};
    for (size_t i = 0; i < result.kept.size(); ++i)
      entry["kept"][arguments_.keep[i]] = result.kept[i];
    if (!result.error.empty()) {
      entry["error"] = result.error;
      return entry;
    }
    if (model_.outputs().size() > 1) {
      std::span<const float> left = result.values;
      for (size_t i = 0; i < classes_.size(); ++i) {
        const std::span<const float> own = left.first(model_.outputs()[i].shape.elements());
        left = left.subspan(own.size());
        Json& output = entry["outputs"][model_.outputs()[i].name];
        AddClasses(i, own, output);
        output["values"] = std::vector(own.begin(), own.end());
      }
      return entry;
    }
    if (!model_.classifies()) AddClasses(0, result.values, entry);
    if (model_.classifies()) {
      const Guess best = model_.TopClasses(result.values).front();
      entry["class"] = best.name;
      entry["class_index"] = best.index;
    }
    if (top() == 0) {
      entry[model_.classifies() ? "probabilities" : "values"] =
          std::vector(result.values.begin(), result.values.end());
      return entry;
    }
    for (const Guess& guess : model_.TopClasses(result.values, top()))
      entry["top"].push_back({{"class", guess.name},
                              {"class_index", guess.index},
                              {"probability", guess.probability}});
    return entry;
  }

  const Model& model_;
  const Arguments& arguments_;
  std::string pending_;
  std::vector<std::vector<std::string>> classes_;  // Those of each output.
};

std::map<std::string, std::filesystem::path> NamedFilesOf(const Arguments& arguments) {
  if (arguments.inputs.empty() == arguments.named_inputs.empty())
    throw InputError("name the data after the model, or else each input's with --input NAME=FILE");
  std::map<std::string, std::filesystem::path> files;
  for (const std::string& each : arguments.named_inputs) {
    const size_t equals = each.find('=');
    if (equals == std::string::npos ||
        !files.emplace(each.substr(0, equals), each.substr(equals + 1)).second)
      throw InputError(fmt::format("--input {}: write NAME=FILE, once for each input layer", each));
  }
  return files;
}

}  // namespace

int Predict(const Arguments& arguments) {
  const auto named_files = NamedFilesOf(arguments);
  const Model model = Model::Load(arguments.file, {.device = arguments.device,
                                                   .overrides = arguments.overrides,
                                                   .encoding = arguments.encoding,
                                                   .outputs = arguments.outputs,
                                                   .embed = arguments.embed,
                                                   .texts = arguments.init.texts,
                                                   .table = arguments.init.table});
  if (model.segments()) {
    WriteMasks(model, arguments);
    return 0;
  }
  if (!arguments.out.empty())
    throw InputError(arguments.file +
                     ": -o is for a model that predicts masks; to keep other results, redirect the "
                     "output to a file");
  if (model.forecasts()) {
    PrintForecasts(model, arguments);
    return 0;
  }
  if (model.has_tokenizer() || (model.reads_text() && arguments.top > 0 && !model.classifies())) {
    std::vector<std::filesystem::path> texts(arguments.inputs.begin(), arguments.inputs.end());
    for (const auto& [name, file] : named_files) {
      if (name != model.inputs().front().name)
        throw InputError(fmt::format("--input {}: the model's only input is \"{}\"", name,
                                     model.inputs().front().name));
      texts.push_back(file);
    }
    PrintTokenPredictions(model, texts, arguments);
    return 0;
  }
  if (arguments.top > 0 && !model.classifies())
    throw InputError(arguments.file + (model.outputs().size() == 1 && model.class_names().empty()
                                           ? ": this model has no classes, so --top does not apply"
                                           : ": --top needs one output, with one class for each "
                                             "sample; --jsonl names the likeliest classes of any"));
  if (!arguments.keep.empty()) PassDataUnchanged();
  Printer printer(model, arguments);
  const std::vector<std::filesystem::path> files(arguments.inputs.begin(), arguments.inputs.end());
  const auto print = [&](const Prediction& result) { printer.Print(result); };
  try {
    named_files.empty() ? model.PredictFiles(files, print, arguments.keep)
                        : model.PredictInputFiles(named_files, print);
  } catch (const InputError&) {
    if (printer.has_printed()) printer.Finish();
    throw;
  }
  printer.Finish();
  return 0;
}

}  // namespace singa::cli
