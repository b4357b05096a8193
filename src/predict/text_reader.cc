#include "predict/text_reader.h"

#include <algorithm>

#include "core/check.h"
#include "io/formats/delimited_text.h"
#include "predict/redirect.h"

namespace singa {
namespace {

/// A cell can have no zero byte, and a program's text may.
void AppendText(std::string text, io::Cells& cells) {
  std::erase(text, '\0');
  cells.Append(io::Trimmed(text));
}

/// A model's job lists its fields, and these must be the ones that its input makes.
void RequireFieldsOfText(const Ports& ports, int64_t columns) {
  for (const InputPort& port : ports.inputs) {
    const FieldSpec& spec = port.field->spec();
    const bool tokens = std::ranges::count(data::kTokenFields, spec.name) > 0;
    Require(spec.integer == tokens && spec.varies == tokens && spec.shape.rank() == 1 &&
                (tokens || spec.shape[0] == columns),
            "the model is damaged: its field \"{}\" is not as a table of texts gives it",
            spec.name);
  }
}

}  // namespace

void TextReader::Say(const std::string& notice) const {
  if (options_.on_notice) options_.on_notice(notice);
}

void TextReader::ReadFile(const io::Path& file, std::span<const std::string> keep,
                          const OnPortValues& on_batch) const {
  LayerProto input = input_;
  Redirect(input, file, {}, options_.encoding);
  input.mutable_store_conf()->set_has_label(false);
  data::TypedTable table = data::ReadTextTable(input);
  const auto& texts = input.table_conf().text();
  if (input_.table_conf().text().empty() && texts.size() == 2)
    Say(fmt::format("{}: \"{}\" and \"{}\" are read as a pair; --text names other columns",
                    table.source(), texts[0], texts[1]));
  Read(input, std::move(table), keep, on_batch);
}

void TextReader::ReadTexts(std::span<const std::string> texts, std::span<const std::string> seconds,
                           const OnPortValues& on_batch) const {
  Require(seconds.empty() || seconds.size() == texts.size(),
          "{} texts cannot be paired with {} others", texts.size(), seconds.size());
  const int trained = input_.table_conf().text_size();
  Require(trained == 0 || texts.empty() || trained == (seconds.empty() ? 1 : 2),
          "the model was trained on {}", trained == 1 ? "single texts" : "pairs of texts");
  Require(rows_.width() == 0, "the model also reads other columns; use PredictRows");
  io::Table table("the texts", {"text"});
  if (!seconds.empty()) table.AddColumn("text_pair");
  for (int64_t i = 0; i < std::ssize(texts); ++i) {
    table.lines.push_back(i + 1);
    AppendText(texts[i], table.columns.front());
    if (!seconds.empty()) AppendText(seconds[i], table.columns.back());
  }
  LayerProto input = input_;
  input.mutable_table_conf()->mutable_text()->Assign(table.names().begin(), table.names().end());
  Read(input, data::TypedTable(std::move(table)), {}, on_batch);
}

void TextReader::ReadRows(std::span<const TableRow> rows, const OnPortValues& on_batch) const {
  const TableProto& conf = input_.table_conf();
  Require(!conf.text().empty() && conf.text_size() <= 2,
          "the model was not trained on a table, so it knows no columns; use PredictTexts");
  io::Table table("the rows", {conf.text().begin(), conf.text().end()});
  for (const ColumnProto& feature : conf.feature()) {
    if (!table.Find(feature.name())) table.AddColumn(feature.name());
  }
  for (size_t row = 0; row < rows.size(); ++row) {
    table.lines.push_back(static_cast<int64_t>(row) + 1);
    for (size_t column = 0; column < table.columns.size(); ++column)
      AppendText(CellOf(rows[row], table.names()[column], row), table.columns[column]);
  }
  Read(input_, data::TypedTable(std::move(table), {.point = 1}), {}, on_batch);
}

void TextReader::Read(const LayerProto& input, data::TypedTable table,
                      std::span<const std::string> keep, const OnPortValues& on_batch) const {
  RequireFieldsOfText(ports_, rows_.width());
  FileRows rows(rows_, keep);
  rows.Take(table);
  const auto& names = input.table_conf().text();
  table.Parse(std::vector(names.begin(), names.end()), input);
  const size_t at_once = SampleReader::BatchSizeFor(options_.results);
  int64_t truncated = 0;
  for (size_t first = 0; first < table.rows(); first += at_once) {
    const size_t end = std::min(first + at_once, table.rows());
    const data::TokenizedTexts texts =
        data::TokenizeRows(input, tokenizer_, table, first, end, options_.threads);
    truncated += texts.truncated;
    FieldValues columns;
    std::vector<Prediction> batch;
    for (size_t row = first; row < end; ++row) {
      rows.AppendSample(row, columns.reals);
      batch.push_back(rows.PredictionOf(row));
    }
    std::vector<const FieldValues*> values;
    for (const InputPort& port : ports_.inputs) {
      const auto* const field = std::ranges::find(data::kTokenFields, port.field->spec().name);
      values.push_back(field != data::kTokenFields.end()
                           ? &texts.fields[field - data::kTokenFields.begin()]
                           : &columns);
    }
    ports_.RequireDemands(
        values, [&](size_t /*port*/, int64_t row) { return table.cells().Locate(first + row); });
    on_batch(values, batch);
  }
  if (truncated > 0) Say(data::TruncationNotice(input, table, truncated));
  rows.Finish();
}

}  // namespace singa
