#include "predict/text_reader.h"

#include <algorithm>

#include "core/check.h"
#include "predict/redirect.h"

namespace singa {

void TextReader::Say(const std::string& notice) const {
  if (options_.on_notice) options_.on_notice(notice);
}

void TextReader::ReadFile(const io::Path& file, std::span<const std::string> keep,
                          const OnBatch& on_batch) const {
  LayerProto input = input_;
  Redirect(input, file, {}, options_.encoding);
  input.mutable_store_conf()->set_has_label(false);
  const io::Table table = data::ReadTextTable(input);
  const auto& texts = input.table_conf().text();
  if (input_.table_conf().text().empty() && texts.size() == 2)
    Say(fmt::format("{}: \"{}\" and \"{}\" are read as a pair; --text names other columns",
                    table.source, texts[0], texts[1]));
  Read(input, table, keep, on_batch);
}

void TextReader::ReadTexts(std::span<const std::string> texts, std::span<const std::string> seconds,
                           const OnBatch& on_batch) const {
  Require(seconds.empty() || seconds.size() == texts.size(),
          "{} texts cannot be paired with {} others", texts.size(), seconds.size());
  const int trained = input_.table_conf().text_size();
  Require(trained == 0 || texts.empty() || trained == (seconds.empty() ? 1 : 2),
          "the model was trained on {}", trained == 1 ? "single texts" : "pairs of texts");
  io::Table table{"the texts", {"text"}};
  if (!seconds.empty()) table.columns.emplace_back("text_pair");
  for (int64_t i = 0; i < std::ssize(texts); ++i) {
    table.rows.push_back({i + 1, {texts[i]}});
    if (!seconds.empty()) table.rows.back().cells.push_back(seconds[i]);
  }
  LayerProto input = input_;
  input.mutable_table_conf()->mutable_text()->Assign(table.columns.begin(), table.columns.end());
  Read(input, table, {}, on_batch);
}

void TextReader::ReadRows(std::span<const TableRow> rows, const OnBatch& on_batch) const {
  const auto& names = input_.table_conf().text();
  Require(!names.empty() && names.size() <= 2,
          "the model was not trained on a table, so it knows no columns; use PredictTexts");
  std::array<std::vector<std::string>, 2> columns;
  for (int column = 0; column < names.size(); ++column) {
    for (const TableRow& row : rows) {
      Require(row.contains(names[column]), "row {} has no \"{}\"", columns[column].size() + 1,
              names[column]);
      columns[column].push_back(row.at(names[column]));
    }
  }
  ReadTexts(columns.front(), columns.back(), on_batch);
}

void TextReader::Read(const LayerProto& input, const io::Table& table,
                      std::span<const std::string> keep, const OnBatch& on_batch) const {
  std::vector<size_t> kept;
  for (const std::string& name : keep) kept.push_back(table.IndexOf(name));
  const size_t at_once = SampleReader::BatchSizeFor(options_.results);
  int64_t truncated = 0;
  for (size_t first = 0; first < table.rows.size(); first += at_once) {
    const std::span<const io::Record> rows =
        std::span(table.rows).subspan(first, std::min(at_once, table.rows.size() - first));
    const data::TokenizedTexts texts =
        data::TokenizeRows(input, tokenizer_, table, rows, options_.threads);
    truncated += texts.truncated;
    std::vector<const FieldValues*> values;
    for (const InputPort& port : ports_.inputs) {
      const auto* const field = std::ranges::find(data::kTokenFields, port.field->spec().name);
      values.push_back(&texts.fields.at(field - data::kTokenFields.begin()));
    }
    ports_.RequireDemands(values,
                          [&](size_t /*port*/, int64_t row) { return table.Locate(rows[row]); });
    std::vector<Prediction> batch;
    for (const io::Record& row : rows) {
      batch.push_back({table.source, static_cast<int64_t>(first + batch.size() + 1)});
      for (const size_t column : kept) batch.back().kept.push_back(row.cells[column]);
    }
    on_batch(values, batch);
  }
  if (truncated > 0) Say(data::TruncationNotice(input, table, truncated));
}

}  // namespace singa
