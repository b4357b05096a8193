#include "predict/table/row_reader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/check.h"
#include "data/table/summary_rows.h"
#include "io/formats/delimited_text.h"
#include "io/table/cell_text.h"

namespace singa {

const std::string& CellOf(const TableRow& row, const std::string& name, size_t number) {
  auto cell = row.find(name);
  if (cell == row.end())
    cell = std::ranges::find(row, io::HeaderKey(name),
                             [](const auto& each) { return io::HeaderKey(each.first); });
  Require(cell != row.end(), "row {} has no \"{}\"; give an empty text for a missing value",
          number + 1, name);
  return cell->second;
}

RowReader::RowReader(const LayerProto& input, SampleReader::Options options)
    : input_(input),
      options_(std::move(options)),
      encoder_(std::make_shared<const data::RowEncoder>(input.table_conf())),
      by_name_(encoder_->sources().size()) {
  for (const data::RowEncoder::Source& source : encoder_->sources())
    forms_.push_back(data::CellForm::Of(source.form(), encoder_->conf()));
  std::iota(by_name_.begin(), by_name_.end(), 0);
  std::ranges::sort(by_name_, {},
                    [&](size_t i) -> const std::string& { return encoder_->sources()[i].name; });
}

bool RowReader::EncodeCell(size_t source, std::string_view cell, const data::CellForm& form,
                           std::span<float> sample, data::DriftMonitor& monitor) const {
  const data::RowEncoder::Source& own = encoder_->sources()[source];
  if (own.form().has_word_buckets()) {
    encoder_->WriteWords(own.first, cell, sample);
  } else if (own.has_names()) {
    const float code = encoder_->CodeOf(own.first, cell);
    monitor.SeeName(source, cell, code);
    encoder_->Write(own.first, code, sample);
  } else {
    const std::optional<double> value = form.Read(cell, encoder_->missing());
    if (!value) return false;
    monitor.SeeValue(source, *value);
    for (size_t feature = own.first; feature < own.first + own.features.size(); ++feature)
      encoder_->Write(feature, encoder_->CodeOf(feature, *value), sample);
  }
  return true;
}

std::optional<std::vector<float>> RowReader::TryEncode(const io::Table& table) const {
  std::vector<float> samples(table.rows() * width());
  data::DriftMonitor monitor(*encoder_);
  monitor.CountRows(static_cast<int64_t>(table.rows()));
  for (size_t source = 0; source < forms_.size(); ++source) {
    const std::optional<size_t> column = table.Find(encoder_->sources()[source].name);
    if (!column) return std::nullopt;
    data::CellForm form = forms_[source];
    form.date_order.reset();
    if (*column >= table.typed.size() || !table.typed[*column]) form.decimal_mark.reset();
    std::span<float> left = samples;
    for (const std::string_view cell : table.columns[*column]) {
      if (!EncodeCell(source, cell, form, left.first(width()), monitor)) return std::nullopt;
      left = left.subspan(width());
    }
  }
  if (options_.on_notice)
    std::ranges::for_each(monitor.Notices(table.source()), options_.on_notice);
  return samples;
}

std::vector<float> RowReader::Encode(std::span<const TableRow> rows) const {
  std::vector<float> samples(rows.size() * width());
  data::DriftMonitor monitor(*encoder_);
  monitor.CountRows(std::ssize(rows));
  for (size_t i = 0; i < rows.size(); ++i) {
    // Both are sorted, so a wide row takes one pass and no search.
    auto next = rows[i].begin();
    for (const size_t source : by_name_) {
      const std::string& name = encoder_->sources()[source].name;
      int order = -1;
      while (next != rows[i].end() && order < 0) {
        order = next->first.compare(name);
        if (order < 0) ++next;
      }
      const std::string& cell = order == 0 ? next++->second : CellOf(rows[i], name, i);
      if (!EncodeCell(source, io::Trimmed(cell), forms_[source],
                      std::span(samples).subspan(i * width(), width()), monitor))
        Fail("row {}: {}", i + 1, forms_[source].Explain(io::Trimmed(cell), name));
    }
  }
  if (options_.on_notice) std::ranges::for_each(monitor.Notices("the rows"), options_.on_notice);
  return samples;
}

void RowReader::ReadFile(const io::Path& file, std::span<const std::string> keep,
                         const OnBatch& on_batch) const {
  constexpr size_t kCellsAtOnce = size_t{1} << 20;
  io::TableHints hints = data::HintsOf(input_);
  hints.encoding = options_.encoding;
  hints.keeps_bad_rows = true;
  const std::unique_ptr<io::TableReader> reader = io::TableReader::Open(file, hints);
  const size_t at_once = std::clamp<size_t>(kCellsAtOnce / (by_name_.size() + 1), 64, 1 << 15);
  const size_t batch_size = SampleReader::BatchSizeFor(std::max(width(), options_.results));
  FileRows rows(*this, keep);
  data::Conventions conventions;
  for (bool first = true, last = false; !last; first = false) {
    io::Table cells = reader->Read(at_once);
    last = cells.rows() < at_once;
    Require(cells.rows() > 0 || !first, "{}: the table has a header, and no rows", cells.source());
    if (last) data::DropSummaryRows(cells, data::Summaries::kNamed);
    data::TypedTable table(std::move(cells), conventions);
    rows.Take(table);
    conventions = table.conventions();
    for (size_t start = 0; start < table.rows(); start += batch_size) {
      FieldValues samples;
      std::vector<Prediction> batch;
      for (size_t row = start; row < std::min(table.rows(), start + batch_size); ++row) {
        rows.AppendSample(row, samples.reals);
        batch.push_back(rows.PredictionOf(row));
      }
      on_batch(samples, batch);
    }
  }
  rows.Finish();
}

void FileRows::Say(const std::string& notice) const {
  if (reader_.options_.on_notice) reader_.options_.on_notice(notice);
}

void FileRows::Take(data::TypedTable& table) {
  constexpr size_t kMostListed = 10;
  const io::Table& cells = table.cells();
  source_ = cells.source();
  rows_before_ += std::exchange(rows_, static_cast<int64_t>(cells.rows()));
  for (const std::string& remark : cells.remarks) Say(fmt::format("{}: {}", source_, remark));
  if (cells.rows() == 0) return;
  kept_.clear();
  for (const std::string& name : keep_) {
    std::vector<std::string>& own = kept_.emplace_back();
    for (const std::string_view cell : cells.columns[cells.IndexOf(name)]) own.emplace_back(cell);
  }
  std::vector<std::string> names;
  for (const data::RowEncoder::Source& source : reader_.encoder_->sources())
    names.push_back(source.name);
  table.Parse(names, reader_.input_);
  errors_ = cells.faults;
  std::vector<data::Column*> columns;
  for (const std::string& name : names) {
    for (const auto& [line, reason] : columns.emplace_back(&table[name])->faults) {
      const size_t row = std::ranges::lower_bound(cells.lines, line) - cells.lines.begin();
      errors_.try_emplace(row, fmt::format("{}: {}", cells.Locate(row), reason));
    }
  }
  failed_ += std::ssize(errors_);
  for (const auto& [row, error] : errors_) {
    if (first_errors_.size() < kMostListed) first_errors_.push_back(error);
    monitor_.PassOver(row);
  }
  encoded_ = std::make_unique<data::EncodedRows>(reader_.encoder_, columns, cells.rows(), monitor_);
}

Prediction FileRows::PredictionOf(size_t row) const {
  Prediction prediction{source_, rows_before_ + static_cast<int64_t>(row) + 1};
  for (const std::vector<std::string>& cells : kept_) prediction.kept.push_back(cells[row]);
  if (const auto error = errors_.find(row); error != errors_.end())
    prediction.error = error->second;
  return prediction;
}

void FileRows::AppendSample(size_t row, std::vector<float>& samples) const {
  samples.resize(samples.size() + reader_.width());
  encoded_->Read(row, std::span(samples).last(reader_.width()));
}

void FileRows::Finish() const {
  for (const std::string& notice : monitor_.Notices(source_)) Say(notice);
  const int64_t unlisted = failed_ - std::ssize(first_errors_);
  Require<BadRowsError>(failed_ == 0,
                        "{}: {} of its {} rows cannot be read, and {} no prediction\n  {}{}",
                        source_, failed_, rows_before_ + rows_, failed_ == 1 ? "has" : "have",
                        fmt::join(first_errors_, "\n  "),
                        unlisted > 0 ? fmt::format("\n  and {} more", unlisted) : "");
}

}  // namespace singa
