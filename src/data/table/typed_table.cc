#include "data/table/typed_table.h"

#include <set>
#include <unordered_map>

#include "core/check.h"
#include "data/open_input.h"
#include "data/table/summary_rows.h"
#include "data/user_data.h"
#include "io/table/cell_text.h"

namespace singa::data {
namespace {

bool StartsWithYesOrNo(const io::Cells& cells) {
  for (const std::string_view cell : cells) {
    if (!io::IsMissing(cell)) return TruthOf(cell) && cell.front() > '9';
  }
  return false;
}

/// Returns the places of the columns that hold names, whatever their cells look like.
std::set<size_t> ColumnsOfNames(const io::Table& table, const LayerProto& input) {
  const TableProto& conf = input.table_conf();
  std::set<size_t> places;
  const auto add = [&](const std::string& name) {
    if (const std::optional<size_t> place = table.Find(name)) places.insert(*place);
  };
  for (const ColumnNames* names : {&conf.categorical(), &conf.text(), &conf.forecast().series()})
    std::ranges::for_each(*names, add);
  const bool classes = !conf.tag_separator().empty() ||
                       (conf.target_scale().empty() && !input.store_conf().class_name().empty());
  for (const std::string& name : conf.target()) {
    const std::optional<size_t> place = table.Find(name);
    if (place && (conf.target_size() == 1 ? classes : StartsWithYesOrNo(table.columns[*place])))
      add(name);
  }
  return places;
}

}  // namespace

bool Lists(const ColumnNames& names, const std::string& name) {
  return !names.empty() && std::ranges::count(names, io::HeaderKey(name), io::HeaderKey) > 0;
}

void ApplyTableOptions(const TableOptions& options, TableProto& conf) {
  if (options.decimal_mark)
    conf.set_decimal_mark(options.decimal_mark == TableOptions::DecimalMark::kPoint
                              ? TableProto::kPoint
                              : TableProto::kComma);
  if (options.date_order)
    conf.set_date_order(options.date_order == TableOptions::DateOrder::kDayFirst
                            ? TableProto::kDayFirst
                            : TableProto::kMonthFirst);
  if (options.header) conf.set_header(*options.header);
  if (!options.sheet.empty()) conf.set_sheet(options.sheet);
}

io::TableHints HintsOf(const LayerProto& input) {
  const TableProto& conf = input.table_conf();
  io::TableHints hints{.separator = conf.separator(),
                       .encoding = input.store_conf().encoding(),
                       .sheet = conf.sheet(),
                       .names = {conf.column().begin(), conf.column().end()},
                       .optional_names = {conf.target().begin(), conf.target().end()}};
  hints.threads = ThreadsOf(input.store_conf());
  if (conf.has_header()) hints.header = conf.header();
  std::vector<std::string>& expected = hints.expected;
  for (const ColumnNames* names : {&conf.text(), &conf.target(), &conf.forecast().series()})
    expected.insert(expected.end(), names->begin(), names->end());
  if (conf.has_time()) expected.push_back(conf.time());
  for (const ColumnProto& column : conf.feature()) expected.push_back(column.name());
  return hints;
}

TypedTable TypedTable::Open(const LayerProto& input) { return Open(input, HintsOf(input)); }

TypedTable TypedTable::Open(const LayerProto& input, const io::TableHints& hints) {
  RequireFile("store_conf.path", input.store_conf().path());
  io::Table cells = io::ReadTable(input.store_conf().path(), hints);
  DropSummaryRows(cells, Summaries::kAny);
  return TypedTable(std::move(cells));
}

void TypedTable::Parse(std::span<const std::string> names, const LayerProto& input) {
  const TableProto& conf = input.table_conf();
  std::unordered_map<std::string_view, const ColumnProto*> known;
  for (const auto* columns : {&conf.feature(), &conf.target_scale()}) {
    for (const ColumnProto& column : *columns) known.emplace(column.name(), &column);
  }
  if (conf.forecast().has_level() && !conf.target().empty())
    known.emplace(conf.target(0), &conf.forecast().level());
  const std::set<size_t> of_names = ColumnsOfNames(cells_, input);
  std::vector<ColumnRequest> requests;
  for (const std::string& name : names) {
    const size_t place = cells_.IndexOf(name);
    const ColumnProto* const feature = known.contains(name) ? known.at(name) : nullptr;
    const bool is_number = feature != nullptr && feature->has_low();
    const bool as_names = (of_names.contains(place) && !is_number) ||
                          (feature != nullptr && !feature->category().empty());
    const auto [column, added] = columns_.try_emplace(place);
    if (added) requests.push_back({name, place, feature, as_names});
    if (!added && as_names) column->second.ConvertToNames();
  }
  std::vector<Column> columns =
      ReadColumns(cells_, requests, conf, conventions_, ThreadsOf(input.store_conf()));
  for (size_t i = 0; i < requests.size(); ++i) columns_[requests[i].index] = std::move(columns[i]);
}

void TypedTable::RequireSound(std::span<const std::string> names,
                              std::vector<std::string>& notices) {
  for (const std::string& name : names) {
    Column& column = (*this)[name];
    Require(column.problem.empty(), "{}", column.problem);
    const std::vector<Column::Fault> faults = std::exchange(column.faults, {});
    if (faults.empty()) continue;
    notices.push_back(fmt::format(
        "{}:{}: {}, and counts as missing{}", source(), faults.front().line, faults.front().reason,
        faults.size() > 1 ? fmt::format("; so do {} more of its cells", faults.size() - 1) : ""));
  }
}

void TypedTable::KeepRows(const std::vector<bool>& kept) {
  if (std::find(kept.begin(), kept.end(), false) == kept.end()) return;
  cells_.KeepRows(kept);
  for (auto& [place, column] : columns_) io::KeepRows(kept, column.values);
}

void TypedTable::GatherRows(std::span<const size_t> rows) {
  const auto gather = [&]<typename Value>(std::vector<Value>& values) {
    std::vector<Value> gathered(rows.size());
    std::ranges::transform(rows, gathered.begin(), [&](size_t row) { return values[row]; });
    values = std::move(gathered);
  };
  DropCells();
  gather(cells_.lines);
  for (auto& [place, column] : columns_) gather(column.values);
}

void TypedTable::DropCells() { cells_.columns = std::vector<io::Cells>(cells_.columns.size()); }

}  // namespace singa::data
