#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "core/text.h"
#include "data/dataset.h"
#include "data/formats/registered.h"
#include "data/open_input.h"
#include "io/formats/delimited_text.h"
#include "io/formats/kvfile.h"
#include "io/limits.h"
#include "io/memory_budget.h"
#include "io/text_file.h"

namespace singa::data {
namespace {

class CsvDataset final : public Dataset {
 public:
  CsvDataset(const io::Path& path, const CsvDialect& format) : format_(format) {
    info_ = {
        .source = path.string(), .dtype = DType::kFloat32, .labels = {.source = path.string()}};
    if (format.kvfile) {
      const io::KvFile file(path);
      std::string line;
      for (int64_t row = 0; row < file.size(); ++row) {
        file.Read(row, line);
        Add(line, row + 1);
      }
    } else {
      const std::string text = io::ReadEncodedText(io::InputFile(path), format.encoding);
      for (size_t at = 0, row = 1; at < text.size(); ++row) {
        const size_t end = std::min(text.find('\n', at), text.size());
        Add(std::string_view(text).substr(at, end - at), static_cast<int64_t>(row));
        at = end + 1;
      }
    }
    Require(info_.size > 0, "{}: the file has no rows", info_.source);
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    std::memcpy(sample.data(), &values_[index * info_.shape[0]], sample.size());
  }

 private:
  float Parse(std::string_view cell, int64_t row, size_t column) const {
    const std::optional<double> value = io::ParseNumber(cell);
    if (value) return static_cast<float>(*value);
    Require(!cell.empty(),
            "{}: row {}, column {} is empty; for a table with missing values, use a kTableInput",
            info_.source, row, column);
    Fail(
        "{}: row {}, column {}: \"{:.20}\" is not a finite number; the file has no header and no "
        "quotes, and its separator is \"{}\"; for a table with a header, use a kTableInput",
        info_.source, row, column, cell, format_.separators);
  }

  /// Blanks may come in runs, unless a tab is the only separator. Otherwise two separators in a row
  /// have an empty cell between them.
  std::vector<std::string_view> Split(std::string_view line) const {
    std::vector<std::string_view> cells;
    const bool runs = format_.separators != "\t";
    const auto is_blank = [&](size_t at) { return runs && (line[at] == ' ' || line[at] == '\t'); };
    bool open = true;  // No cell has come since the start, or the last separator that is no blank.
    for (size_t at = 0; at <= line.size();) {
      const size_t end = std::min(line.find_first_of(format_.separators, at), line.size());
      const std::string_view cell = io::Trimmed(line.substr(at, end - at));
      const bool closes = end == line.size() || !is_blank(end);
      if (!cell.empty() || (closes && open)) cells.push_back(cell);
      open = closes || (open && cell.empty());
      at = end + 1;
    }
    return cells;
  }

  /// Rows without a number are passed over. A row may end in a separator, unless that could be an
  /// empty last cell, with which the label would be taken for a value.
  void Add(std::string_view line, int64_t row) {
    if (line.size() > io::kMaxRowBytes)
      Fail("{}: row {} is longer than {}", info_.source, row, FormatBytes(io::kMaxRowBytes));
    std::vector<std::string_view> written = Split(line);
    if (std::ranges::all_of(written, &std::string_view::empty)) return;
    if (written.back().empty()) {
      written.pop_back();
      Require(std::ssize(written) != format_.sample_size,
              "{}: row {}, column {} is empty; fill it in if the row starts with a label, and "
              "otherwise remove the separator at its end",
              info_.source, row, written.size() + 1);
    }
    std::vector<float> cells;
    cells.reserve(written.size());
    for (const std::string_view cell : written) cells.push_back(Parse(cell, row, cells.size() + 1));

    const int64_t labels = format_.labelled ? 1 : 0;
    const int64_t count = std::ssize(cells) - labels;
    if (info_.size++ == 0) info_.shape = {count};
    Require(count > 0, "{}: row {} has only a label; check store_conf's separator and has_label",
            info_.source, row);
    Require(count == info_.shape[0], "{}: row {} has {} numbers, but the first has {}",
            info_.source, row, cells.size(), info_.shape[0] + labels);
    if (format_.labelled) info_.labels.values.push_back(cells.front());
    io::Reserve(info_.source, values_, values_.size() + count);
    values_.insert(values_.end(), cells.begin() + labels, cells.end());
  }

  CsvDialect format_;
  std::vector<float> values_;
};

CsvDialect DialectOf(const StoreProto& store) {
  RequireFile("store_conf.path", store.path());
  const std::string backend = store.has_backend() ? store.backend() : "textfile";
  RequireField(backend == "textfile" || backend == "kvfile", "store_conf.backend",
               "CSV cannot be read from the backend \"{}\"; use \"textfile\" or \"kvfile\"",
               backend);
  return {store.separator(), store.has_label(), backend == "kvfile", store.encoding()};
}

std::shared_ptr<Dataset> OpenCsvInput(LayerProto& input) {
  return OpenCsv(input.store_conf().path(), DialectOf(input.store_conf()));
}

std::shared_ptr<Dataset> OpenBareRows(const LayerProto& input, int64_t sample_size) {
  CsvDialect dialect = DialectOf(input.store_conf());
  dialect.labelled = false;
  dialect.sample_size = sample_size;
  return OpenCsv(input.store_conf().path(), dialect);
}

}  // namespace

std::shared_ptr<Dataset> OpenCsv(const io::Path& path, const CsvDialect& format) {
  return std::make_shared<CsvDataset>(path, format);
}

DataFormat CsvFormat() {
  return {.type = kCSVInput,
          .open = OpenCsvInput,
          .open_bare_rows = OpenBareRows,
          .keeps_format = true};
}

}  // namespace singa::data
