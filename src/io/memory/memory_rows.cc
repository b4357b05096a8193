#include "io/memory/memory_rows.h"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/check.h"
#include "core/system/parallel.h"
#include "io/formats/delimited_text.h"
#include "io/formats/float16.h"
#include "io/table/header.h"
#include "io/table/json_reader.h"
#include "io/text_file.h"

namespace singa::io {
namespace {

/// Writes the cells of one column as a CSV file would have them, and moves on with each call.
class CellWriter {
 public:
  explicit CellWriter(const MemoryColumn& column) : column_(&column), next_(column.values) {}

  void Write(int64_t rows, Cells& cells) {
    switch (column_->type) {
      case ValueType::kFloat32:
        return WriteNumbers<float>(rows, cells);
      case ValueType::kFloat64:
        return WriteNumbers<double>(rows, cells);
      case ValueType::kFloat16:
        return WriteNumbers<uint16_t>(rows, cells, FromFloat16);
      case ValueType::kInt8:
        return WriteNumbers<int8_t>(rows, cells);
      case ValueType::kInt16:
        return WriteNumbers<int16_t>(rows, cells);
      case ValueType::kInt32:
        return WriteNumbers<int32_t>(rows, cells);
      case ValueType::kInt64:
        return WriteNumbers<int64_t>(rows, cells);
      case ValueType::kUInt8:
        return WriteNumbers<uint8_t>(rows, cells);
      case ValueType::kUInt16:
        return WriteNumbers<uint16_t>(rows, cells);
      case ValueType::kUInt32:
        return WriteNumbers<uint32_t>(rows, cells);
      case ValueType::kUInt64:
        return WriteNumbers<uint64_t>(rows, cells);
      case ValueType::kBool:
        for (; rows > 0; --rows) cells.Append(Take<uint8_t>() != 0 ? "True" : "False");
        return;
      case ValueType::kText:
      case ValueType::kPackedText:
        for (; rows > 0; --rows) cells.Append(Trimmed(TakeText()));
        return;
    }
  }

 private:
  template <typename Stored>
  Stored Take() {
    Stored value;
    std::memcpy(static_cast<void*>(&value), std::exchange(next_, next_ + column_->stride),
                sizeof(Stored));
    return value;
  }

  std::string_view TakeText() {
    if (column_->type == ValueType::kText) {
      const char* const text = Take<const char*>();
      return text != nullptr ? text : "";
    }
    const std::string_view text = reinterpret_cast<const char*>(next_);
    next_ += text.size() + 1;
    return text;
  }

  /// Each gets the fewest digits that give its value back.
  template <typename Stored, typename Widen = std::identity>
  void WriteNumbers(int64_t rows, Cells& cells, Widen widen = {}) {
    std::array<char, 32> text{};
    for (; rows > 0; --rows) {
      const auto value = +widen(Take<Stored>());
      char* end = text.data();
      if (!std::isnan(value)) end = fmt::format_to(end, FMT_COMPILE("{}"), value);
      cells.Append({text.data(), end});
    }
  }

  const MemoryColumn* column_;
  const std::byte* next_;
};

class MemoryReader final : public TableReader {
 public:
  MemoryReader(std::shared_ptr<const MemoryData> data, const TableHints& hints)
      : data_(std::move(data)), threads_(hints.threads) {
    if (const auto* json = std::get_if<MemoryJson>(&data_->content)) {
      TableHints own = hints;
      own.expected.clear();  // A key that no row has is more likely misspelt than left out.
      json_ = OpenJsonTable(std::make_unique<TextStream>(data_->source(), json->text, 1), own);
      return;
    }
    for (const MemoryColumn& column : std::get<MemoryTable>(data_->content).columns) {
      names_.push_back(column.name);
      writers_.emplace_back(column);
    }
    RequireDistinctNames(names_, data_->source());
  }

  Table Read(size_t most) override {
    Table table = json_ ? json_->Read(most) : ReadColumns(most);
    std::iota(table.lines.begin(), table.lines.end(), rows_read_ + 1);
    rows_read_ += std::ssize(table.lines);
    table.keeps_all_rows = data_->keeps_all_rows;
    return table;
  }

 private:
  Table ReadColumns(size_t most) {
    constexpr size_t kCellsWorthAThread = 1 << 14;
    const auto& own = std::get<MemoryTable>(data_->content);
    Table table(data_->source(), names_);
    table.lines.resize(std::min<size_t>(most, own.rows - rows_read_));
    ParallelFor(std::ssize(names_),
                table.rows() * names_.size() < kCellsWorthAThread ? 1 : threads_,
                [&](int64_t i) { writers_[i].Write(std::ssize(table.lines), table.columns[i]); });
    for (const MemoryColumn& column : own.columns) table.typed.push_back(!HoldsText(column.type));
    return table;
  }

  std::shared_ptr<const MemoryData> data_;
  int threads_;
  std::unique_ptr<TableReader> json_;  // Otherwise the next two are filled.
  std::vector<std::string> names_;
  std::vector<CellWriter> writers_;
  int64_t rows_read_ = 0;
};

}  // namespace

std::unique_ptr<TableReader> OpenMemoryTable(std::shared_ptr<const MemoryData> data,
                                             const TableHints& hints) {
  return std::make_unique<MemoryReader>(std::move(data), hints);
}

std::string JsonLinesOf(const std::shared_ptr<const MemoryData>& data) {
  if (const auto* json = std::get_if<MemoryJson>(&data->content)) return std::string(json->text);
  const Table table = MemoryReader(data, {}).Read(SIZE_MAX);
  std::vector<Cells::Iterator> cells;
  cells.reserve(table.columns.size());
  for (const Cells& column : table.columns) cells.push_back(column.begin());
  std::string lines;
  for (size_t row = 0; row < table.rows(); ++row) {
    nlohmann::ordered_json object;
    for (size_t column = 0; column < cells.size(); ++column)
      object[table.names()[column]] = *cells[column]++;
    try {
      lines += object.dump() + '\n';
    } catch (const nlohmann::json::type_error&) {
      Fail("{}: a text of this row is not UTF-8", table.Locate(row));
    }
  }
  return lines;
}

}  // namespace singa::io
