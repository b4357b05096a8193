#include "cli/text/predict_tokens.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/format.h"

namespace singa::cli {
namespace {

/// Prints each position as it comes, since a text's results may not fit in memory.
class TokenPrinter {
 public:
  TokenPrinter(const Model& model, const Arguments& arguments)
      : model_(model), arguments_(arguments), has_probabilities_(!model.class_names().empty()) {
    if (arguments.top > 0 && !has_probabilities_)
      throw InputError(arguments.file +
                       ": this output has no probabilities of tokens, so --top does not apply");
  }

  void Print(const TokenPrediction& result) {
    arguments_.json || arguments_.jsonl ? PrintJson(result) : PrintCsv(result);
    started_ = true;
  }

 private:
  /// Of equals, the later comes first.
  std::vector<int32_t> Likeliest(std::span<const float> values) const {
    std::vector<int32_t> ids(values.size());
    std::iota(ids.begin(), ids.end(), 0);
    const int64_t count = std::min(arguments_.top, std::ssize(ids));
    std::ranges::partial_sort(ids, ids.begin() + count, std::greater(), [&](int32_t id) {
      return std::pair(std::isnan(values[id]) ? -1 : values[id], id);
    });
    ids.resize(count);
    return ids;
  }

  void PrintCsvHeader(int64_t width) const {
    fmt::print("input,row,position,token");
    for (int64_t rank = 1; rank <= std::min(arguments_.top, width); ++rank)
      fmt::print(",class{0},probability{0}", rank == 1 ? "" : std::to_string(rank));
    for (int64_t i = 0; arguments_.top == 0 && i < width; ++i)
      fmt::print(",{}{}", has_probabilities_ ? 'p' : 'y', i);
    fmt::print("\n");
  }

  void PrintCsv(const TokenPrediction& result) const {
    if (!started_) PrintCsvHeader(std::ssize(result.values));
    fmt::print("{},{},{},{}", CsvCell(result.source), result.row, result.position,
               CsvCell(model_.TokenText(result.token)));
    if (arguments_.top == 0) {
      fmt::print(",{}\n", fmt::join(result.values, ","));
      return;
    }
    for (const int32_t id : Likeliest(result.values))
      fmt::print(",{},{}", CsvCell(model_.TokenText(id)), result.values[id]);
    fmt::print("\n");
  }

  void PrintJson(const TokenPrediction& result) {
    if (result.position == 1) {
      if (arguments_.json) fmt::print("{}", started_ ? "," : R"({"predictions":[)");
      fmt::print(R"({{"input":{},"row":{},"{}":[)", ToLine(result.source), result.row,
                 arguments_.top > 0 ? "top" : "values");
    } else {
      fmt::print(",");
    }
    if (arguments_.top > 0) {
      Json guesses;
      for (const int32_t id : Likeliest(result.values))
        guesses.push_back({{"class", model_.TokenText(id)},
                           {"class_index", id},
                           {"probability", result.values[id]}});
      fmt::print("{}", ToLine(guesses));
    } else {
      const std::string list = ToLine(std::vector(result.values.begin(), result.values.end()));
      fmt::print("{}", std::string_view(list).substr(1, list.size() - 2));
    }
    ids_.push_back(result.token);
    if (result.last)
      fmt::print(R"(],"ids":[{}]}}{})", fmt::join(std::exchange(ids_, {}), ","),
                 arguments_.jsonl ? "\n" : "");
  }

  const Model& model_;
  const Arguments& arguments_;
  const bool has_probabilities_;
  bool started_ = false;
  std::vector<int32_t> ids_;  // Of the current text.
};

}  // namespace

void PrintTokenPredictions(const Model& model, std::span<const std::filesystem::path> files,
                           const Arguments& arguments) {
  if (!arguments.keep.empty())
    throw InputError(
        "only the columns of a table can be kept, and the model was not trained on one");
  TokenPrinter printer(model, arguments);
  for (const std::filesystem::path& file : files)
    model.PredictTokens(file, [&](const TokenPrediction& result) { printer.Print(result); });
  if (arguments.json) fmt::print("]}}\n");
}

}  // namespace singa::cli
