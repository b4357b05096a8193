#include "io/table/json_reader.h"

#include "core/ceil_divide.h"
#include "core/check.h"
#include "core/system/parallel.h"
#include "core/text.h"
#include "io/formats/delimited_text.h"
#include "io/formats/json_objects.h"
#include "io/limits.h"
#include "io/memory_budget.h"

namespace singa::io {
namespace {

/// Python writes NaN and Infinity, which JSON lacks. In a table they are missing values.
std::string WithNullForNonFinite(std::string_view text) {
  std::string result;
  size_t done = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (at >= done && (text[at] == 'N' || text[at] == 'I' || text[at] == '-')) {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (!text.substr(at).starts_with(word)) continue;
        result.append(text.substr(done, at - done)).append("null");
        done = at + word.size();
      }
    }
  }
  return result.append(text.substr(done));
}

/// An object of the file, on its way to becoming a row.
struct JsonRow {
  struct Cell {
    std::string column, text;
    bool is_string;
  };

  std::string text;
  int64_t line = 0;
  std::vector<Cell> cells = {};
  std::string fault = {};
  size_t name_bytes = 0;

  void Parse(const std::string& source) {
    try {
      text = WithNullForNonFinite(text);
      const std::string place = fmt::format("{}:{}", source, line);
      Flatten(ParseOrderedJson(text, place), "", place);
    } catch (const InputError& error) {
      cells = {};
      fault = error.what();
    }
  }

 private:
  void Flatten(const nlohmann::ordered_json& object, const std::string& path,
               const std::string& place) {
    cells.reserve(object.size());
    for (const auto& [key, value] : object.get_ref<const nlohmann::ordered_json::object_t&>()) {
      std::string name = JoinPath(path, key);
      // The key of an object is repeated in the name of each of its columns.
      name_bytes += name.size();
      Require(name_bytes <= kMaxRowBytes,
              "{}: the names of this object's columns are longer than {} in all", place,
              FormatBytes(kMaxRowBytes));
      if (value.is_object()) {
        Flatten(value, name, place);
      } else if (value.is_string()) {
        std::erase(cells.emplace_back(Cell{std::move(name), value.get<std::string>(), true}).text,
                   '\0');
      } else {
        cells.push_back({std::move(name), value.is_null() ? "" : value.dump(), false});
      }
    }
  }
};

class JsonReader final : public TableReader {
 public:
  JsonReader(std::unique_ptr<TextStream> stream, const TableHints& hints)
      : stream_(std::move(stream)),
        objects_(*stream_, R"({"size": 1.5, "label": "a"})"),
        keeps_bad_rows_(hints.keeps_bad_rows),
        threads_(hints.threads) {
    if (hints.keeps_bad_rows) absent_ = hints.expected;
  }

  Table Read(size_t most) override {
    Table table(stream_->source(), names_);
    for (bool more = true; more && table.rows() < most;) {
      std::vector<JsonRow> rows;
      try {
        more = TakeObjects(most - table.rows(), rows);
      } catch (const InputError&) {
        AddRows(rows, table);  // An earlier fault may be the cause of this one.
        throw;
      }
      AddRows(rows, table);
    }
    table.typed = typed_;
    // Writers leave out a key that is null, perhaps in all of these rows.
    const auto found = [&](const std::string& name) { return table.Find(name).has_value(); };
    if (std::ranges::none_of(absent_, found)) return table;
    for (const std::string& name : absent_) {
      if (!found(name)) table.AddColumn(name);
    }
    return table;
  }

 private:
  /// Returns false at the end of the file.
  bool TakeObjects(size_t most, std::vector<JsonRow>& rows) {
    constexpr size_t kBytesAtOnce = size_t{1} << 19;
    for (size_t bytes = 0; rows.size() < most && bytes < kBytesAtOnce;
         bytes += rows.back().text.size()) {
      const std::optional<std::string_view> text = objects_.Next();
      if (!text) return false;
      rows.push_back({std::string(*text), stream_->line()});
    }
    return true;
  }

  void AddRows(std::vector<JsonRow>& rows, Table& table) {
    constexpr int64_t kRowsInAPart = 128;
    const auto count = std::ssize(rows);
    ParallelFor(CeilDivide(count, kRowsInAPart), threads_, [&](int64_t part) {
      for (int64_t i = part * kRowsInAPart; i < std::min((part + 1) * kRowsInAPart, count); ++i)
        rows[i].Parse(table.source());
    });
    for (const JsonRow& row : rows) AddRow(row, table);
  }

  void AddRow(const JsonRow& row, Table& table) {
    row_.assign(names_.size(), {});
    try {
      Require(row.fault.empty(), "{}", row.fault);
      size_t next = 0;  // Most objects have their keys in one order.
      for (const auto& [name, cell, is_string] : row.cells) {
        const size_t place =
            next < names_.size() && names_[next] == name ? next : PlaceOf(name, table);
        if (!cell.empty()) row_[place] = cell;
        if (!cell.empty() && is_string) typed_[place] = false;
        next = place + 1;
      }
    } catch (const InputError& error) {
      if (!keeps_bad_rows_) throw;
      table.faults.emplace(table.rows(), error.what());
    }
    for (size_t column = 0; column < row_.size(); ++column)
      table.columns[column].Append(Trimmed(row_[column]));
    table.lines.push_back(row.line);
    budget_.Spend(table.source(), row.text.size() + row_.size());
  }

  /// Adds the column if it is new.
  size_t PlaceOf(const std::string& name, Table& table) {
    if (const auto known = places_.find(name); known != places_.end()) return known->second;
    Require(names_.size() < kMaxColumns, "{}: it has more than {} keys", table.source(),
            kMaxColumns);
    budget_.Spend(table.source(), table.rows());
    table.AddColumn(names_.emplace_back(name));
    row_.emplace_back();
    typed_.push_back(true);
    return places_[name] = names_.size() - 1;
  }

  std::unique_ptr<TextStream> stream_;
  JsonObjectReader objects_;
  bool keeps_bad_rows_;
  int threads_;
  std::vector<std::string> absent_;  // The columns that are added if no row has them.
  std::vector<std::string> names_;
  std::vector<bool> typed_;  // For each of the names, whether it has had no string.
  std::vector<std::string_view> row_;
  std::unordered_map<std::string, size_t> places_;
  GrowthBudget budget_;
};

}  // namespace

std::unique_ptr<TableReader> OpenJsonTable(std::unique_ptr<TextStream> stream,
                                           const TableHints& hints) {
  return std::make_unique<JsonReader>(std::move(stream), hints);
}

}  // namespace singa::io
