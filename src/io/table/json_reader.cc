#include "io/table/json_reader.h"

#include "core/check.h"
#include "io/formats/delimited_text.h"
#include "io/formats/json_objects.h"
#include "io/limits.h"
#include "io/memory_budget.h"

namespace singa::io {
namespace {

class JsonReader final : public TableReader {
 public:
  JsonReader(std::unique_ptr<TextStream> stream, const TableHints& hints)
      : stream_(std::move(stream)),
        objects_(*stream_, R"({"size": 1.5, "label": "a"})"),
        keeps_bad_rows_(hints.keeps_bad_rows) {
    if (hints.keeps_bad_rows) absent_ = hints.expected;
  }

  Table Read(size_t most) override {
    Table table(stream_->source(), names_);
    while (table.rows() < most) {
      const std::optional<std::string_view> text = objects_.Next();
      if (!text) break;
      row_.assign(names_.size(), {});
      try {
        AddCells(ParseOrderedJson(*text, fmt::format("{}:{}", table.source(), stream_->line())), "",
                 table);
      } catch (const InputError& error) {
        if (!keeps_bad_rows_) throw;
        table.faults.emplace(table.rows(), error.what());
      }
      for (size_t column = 0; column < row_.size(); ++column)
        table.columns[column].Append(Trimmed(row_[column]));
      table.lines.push_back(stream_->line());
      budget_.Spend(table.source(), text->size() + row_.size());
    }
    // Writers leave out a key that is null, perhaps in all of these rows.
    const auto found = [&](const std::string& name) { return table.Find(name).has_value(); };
    if (std::ranges::none_of(absent_, found)) return table;
    for (const std::string& name : absent_) {
      if (!found(name)) table.AddColumn(name);
    }
    return table;
  }

 private:
  void AddCells(const nlohmann::ordered_json& object, const std::string& path, Table& table) {
    for (const auto& item : object.items()) {
      const std::string name = JoinPath(path, item.key());
      const nlohmann::ordered_json& value = item.value();
      if (value.is_object()) {
        AddCells(value, name, table);
        continue;
      }
      const auto [place, added] = places_.try_emplace(name, names_.size());
      if (added) {
        Require(names_.size() < kMaxColumns, "{}: it has more than {} keys", table.source(),
                kMaxColumns);
        budget_.Spend(table.source(), table.rows());
        table.AddColumn(names_.emplace_back(name));
        row_.emplace_back();
      }
      if (value.is_null()) continue;
      row_[place->second] = value.is_string() ? value.get<std::string>() : value.dump();
      std::erase(row_[place->second], '\0');
    }
  }

  std::unique_ptr<TextStream> stream_;
  JsonObjectReader objects_;
  bool keeps_bad_rows_;
  std::vector<std::string> absent_;  // The columns that are added if no row has them.
  std::vector<std::string> names_, row_;
  std::unordered_map<std::string, size_t> places_;
  GrowthBudget budget_;
};

}  // namespace

std::unique_ptr<TableReader> OpenJsonTable(std::unique_ptr<TextStream> stream,
                                           const TableHints& hints) {
  return std::make_unique<JsonReader>(std::move(stream), hints);
}

}  // namespace singa::io
