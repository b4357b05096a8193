#include "data/table/table_rows.h"

#include <algorithm>
#include <limits>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/fields.h"
#include "data/folds.h"
#include "data/format.h"
#include "data/hold_out.h"
#include "data/open_input.h"
#include "data/table/features.h"
#include "data/table/forecast.h"
#include "data/table/targets.h"
#include "io/memory_budget.h"
#include "io/table/cell_text.h"

namespace singa::data {
namespace {

void RequireColumns(const io::Table& table, const char* field, const ColumnNames& names) {
  for (int i = 0; i < names.size(); ++i)
    WithinField(fmt::format("table_conf.{}[{}]", field, i), "", [&] { table.IndexOf(names[i]); });
}

void RequireRoles(const io::Table& table, const LayerProto& input) {
  const TableProto& conf = input.table_conf();
  if (input.store_conf().has_label()) {
    RequireField(!conf.target().empty(), "table_conf",
                 "it needs table_conf {{ target: COLUMN }}; {} has {}", table.source(),
                 ListSome(table.names()));
    RequireColumns(table, "target", conf.target());
  }
  for (const std::string& name : conf.target()) {
    RequireField(!Lists(conf.text(), name) &&
                     std::ranges::count(conf.feature(), name, &ColumnProto::name) == 0,
                 "table_conf.target",
                 "\"{}\" is a feature too, so the net would be given the answer", name);
  }
  RequireColumns(table, "text", conf.text());
  if (!conf.feature().empty() || (TokenizesTable(input) && !conf.embedded())) return;
  RequireColumns(table, "ignore", conf.ignore());
  RequireColumns(table, "categorical", conf.categorical());
}

/// Returns the column that splits the rows, or nothing. Only a file that is split must have it.
std::string SplitColumnOf(const io::Table& table, const LayerProto& input) {
  const TableProto& conf = input.table_conf();
  const std::string& name = conf.has_time() ? conf.time() : conf.group();
  if (name.empty()) return name;
  if (input.store_conf().validation_fraction() > 0 || input.store_conf().has_fold())
    WithinField(conf.has_time() ? "table_conf.time" : "table_conf.group", "",
                [&] { table.IndexOf(name); });
  return table.Find(name) ? name : "";
}

/// A row without a group is one of its own, by its `content`. A few without a time count as the
/// earliest.
std::shared_ptr<const SplitKeys> SplitKeysOf(TypedTable& table, const std::string& name,
                                             const TableProto& conf,
                                             std::span<const uint64_t> content,
                                             std::vector<std::string>& notices) {
  if (name.empty()) return nullptr;
  const Column& column = table[name];
  SplitKeys keys;
  if (!conf.has_time()) {
    keys.groups.resize(table.rows());
    column.AddToHashes(MissingWords(conf), keys.groups);
    for (size_t row = 0; row < table.rows(); ++row) {
      if (std::isnan(column.values[row])) keys.groups[row] = content[row];
    }
    return std::make_shared<const SplitKeys>(std::move(keys));
  }
  RequireField(!column.has_names(), "table_conf.time",
               "{}: \"{}\" has neither dates nor numbers, so it cannot order the rows",
               table.source(), name);
  const auto is_gap = [](double time) { return std::isnan(time); };
  keys.first_times = column.values;
  if (const size_t gaps = std::ranges::count_if(column.values, is_gap); gaps > 0) {
    const std::string fault = fmt::format(
        "{}: this row has no \"{}\", by which the rows are split",
        table.cells().Locate(std::ranges::find_if(column.values, is_gap) - column.values.begin()),
        name);
    Require(10 * gaps <= table.rows(), "{}", fault);
    notices.push_back(fmt::format("{}; such rows, {} in all, are never held out", fault, gaps));
    std::ranges::replace_if(keys.first_times, is_gap, std::numeric_limits<double>::lowest());
  }
  keys.last_times = keys.first_times;
  return std::make_shared<const SplitKeys>(std::move(keys));
}

/// A model of format 1 has no hash of its rows, but its means show whether they are the same.
void RequireSamePositions(TypedTable& table, const std::vector<bool>& trained,
                          const LayerProto& input) {
  constexpr double kRounding = 1e-5;
  const StoreProto& store = input.store_conf();
  if (!store.validation_split().by_position() || store.validation_fraction() == 0) return;
  for (const ColumnProto& feature : input.table_conf().feature()) {
    RequireField(!IsNumber(feature) || feature.has_part() ||
                     std::fabs(FitNumbers(table[feature.name()], trained).mean() -
                               feature.mean()) <= kRounding * feature.std(),
                 "store_conf.path", "{}", kPositionsHaveChanged);
  }
}

void AddColumnsField(const EncodedRows& columns, Dataset::Info& info) {
  info.fields.push_back({.name = kColumnsField, .shape = {columns.encoder().layout().width()}});
  info.splits_by_content = true;
}

class TableDataset final : public TableRows {
 public:
  TableDataset(LayerProto& input, TypedTable& table) : TableRows(input, table) {
    info_.shape = {columns_->encoder().layout().width()};
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    columns_->Read(index, As<float>(sample));
  }
};

}  // namespace

std::vector<std::string> FeatureColumnsOf(const io::Table& table, const LayerProto& input,
                                          std::span<const std::string> candidates) {
  const TableProto& conf = input.table_conf();
  std::vector<std::string> names;
  for (const ColumnProto& feature : conf.feature()) {
    if (names.empty() || names.back() != feature.name()) names.push_back(feature.name());
  }
  if (!names.empty()) return names;
  std::set<std::optional<size_t>> unread;
  for (const ColumnNames* listed :
       {&conf.target(), &conf.ignore(), TokenizesTable(input) ? &conf.text() : &conf.target()}) {
    for (const std::string& name : *listed) unread.insert(table.Find(name));
  }
  std::vector<std::pair<std::string, std::string>> keyed;
  for (const std::string& name : candidates) {
    if (!name.empty() && !unread.contains(table.Find(name)))
      keyed.emplace_back(io::HeaderKey(name), name);
  }
  Require(!keyed.empty() || conf.has_forecast(),
          "{}: no column is left to predict from; each is a target, has no name, or is ignored, as "
          "`singa init` does with one that only numbers or names the rows",
          table.source());
  std::ranges::sort(keyed);
  for (auto& [key, name] : keyed) names.push_back(std::move(name));
  return names;
}

std::unique_ptr<EncodedRows> FitAndEncode(TypedTable& table, std::span<const std::string> names,
                                          const std::vector<bool>& trained, LayerProto& input,
                                          Dataset::Info& info) {
  constexpr size_t kMostDescribed = 200;
  const bool fits = input.table_conf().feature().empty();
  if (fits) FitFeatures(table, names, trained, input);
  const auto encoder = std::make_shared<const RowEncoder>(input.table_conf());
  const std::vector<RowEncoder::Source>& sources = encoder->sources();
  std::vector<Column*> columns;
  columns.reserve(sources.size());
  for (const RowEncoder::Source& source : sources) columns.push_back(&table[source.name]);
  DriftMonitor monitor(*encoder);
  auto rows = std::make_unique<EncodedRows>(encoder, columns, table.rows(), monitor,
                                            ThreadsOf(input.store_conf()));
  // Some held-out rows always have what the others lack.
  if (!fits && input.store_conf().validation_fraction() == 0 && !input.store_conf().has_fold())
    std::ranges::move(monitor.Notices(table.source()), std::back_inserter(info.notices));
  for (size_t i = 0; i < std::min(sources.size(), kMostDescribed); ++i) {
    const int64_t missing = monitor.missing(i);
    info.remarks.push_back(fmt::format("column \"{}\": {}{}", sources[i].name,
                                       DescribeFeatures(sources[i].features),
                                       missing > 0 ? fmt::format("; {} missing", missing) : ""));
  }
  if (sources.size() > kMostDescribed)
    info.remarks.push_back(
        fmt::format("there are {} more columns", sources.size() - kMostDescribed));
  return rows;
}

TableRows::TableRows(LayerProto& input, TypedTable& table) {
  TableProto& conf = *input.mutable_table_conf();
  const bool labelled = input.store_conf().has_label();
  const bool encodes = !TokenizesTable(input) || conf.embedded();
  const io::Table& cells = table.cells();
  RequireRoles(cells, input);
  if (!cells.has_header && conf.column().empty())
    conf.mutable_column()->Add(cells.names().begin(), cells.names().end());
  info_ = {.source = table.source(),
           .dtype = DType::kFloat32,
           .exact_shape = true,
           .labels = {.source = table.source()},
           .remarks = cells.remarks};

  const std::vector<std::string> features =
      encodes ? FeatureColumnsOf(cells, input, cells.names()) : std::vector<std::string>();
  std::vector<std::string> read = features;
  if (TokenizesTable(input)) read.insert(read.end(), conf.text().begin(), conf.text().end());
  const size_t predictors = read.size();
  if (labelled) read.insert(read.end(), conf.target().begin(), conf.target().end());
  const std::string splitter = SplitColumnOf(cells, input);
  if (!splitter.empty()) read.push_back(splitter);
  table.Parse(read, input);
  table.DropCells();
  table.RequireSound(read, info_.notices);

  if (labelled) DropUnlabelledRows(table, conf, info_.notices);
  info_.size = static_cast<int64_t>(table.rows());
  constexpr size_t kBytesToFitARow = 96;  // Its label, hash, line and place in the split.
  io::RequireMemory(table.source(), table.rows() * kBytesToFitARow);
  if (labelled) info_.labels = ClassifyRows(table, input);
  NoteLookalikes(info_.labels.class_names, table.source(), info_.notices);
  lines_ = cells.lines;
  hashes_.resize(table.rows());
  const MissingWords missing(conf);
  for (const std::string& name : std::span(read).first(predictors))
    table[name].AddToHashes(missing, hashes_, ThreadsOf(input.store_conf()));
  info_.split_keys = SplitKeysOf(table, splitter, conf, hashes_, info_.notices);

  const std::vector<bool> trained = TrainedSamplesOf(*this, input.store_conf());
  RequireSamePositions(table, trained, input);
  if (encodes) columns_ = FitAndEncode(table, features, trained, input, info_);
  if (encodes && TokenizesTable(input)) AddColumnsField(*columns_, info_);
  if (labelled && info_.labels.values.empty()) ScaleTargets(table, trained, conf, info_);
}

std::string TableRows::Locate(int64_t index) const {
  return fmt::format("{}:{}", info_.source, lines_[index]);
}

std::shared_ptr<Dataset> OpenTable(LayerProto& input, TypedTable table) {
  if (!input.table_conf().has_forecast())
    return WithShapeWritten(std::make_shared<TableDataset>(input, table), input);
  RequireRoles(table.cells(), input);
  return WithShapeWritten(OpenForecast(input, table), input);
}

std::unique_ptr<EncodedRows> ReadColumnsBeside(const Dataset& pictures, Dataset::Info& info,
                                               std::span<const int64_t> lines,
                                               std::span<const std::string> others,
                                               LayerProto& input) {
  const TableProto& conf = input.table_conf();
  io::TableHints hints = HintsOf(input);
  hints.expected.insert(hints.expected.end(), others.begin(), others.end());
  TypedTable table(io::ReadTable(input.store_conf().path(), hints));
  const io::Table& cells = table.cells();
  if (conf.feature().empty()) RequireColumns(cells, "ignore", conf.ignore());
  const std::vector<std::string> features =
      conf.embedded() ? FeatureColumnsOf(cells, input, others) : std::vector<std::string>();
  std::vector<std::string> read = features;
  const std::string splitter = SplitColumnOf(cells, input);
  if (!splitter.empty()) read.push_back(splitter);
  table.Parse(read, input);
  table.RequireSound(read, info.notices);
  std::vector<size_t> rows;
  for (const int64_t line : lines) {
    rows.push_back(std::ranges::lower_bound(cells.lines, line) - cells.lines.begin());
    Require(rows.back() < cells.rows() && cells.lines[rows.back()] == line,
            "{}:{}: this picture has no row of columns; does the table have a header?",
            table.source(), line);
  }
  table.GatherRows(rows);
  info.split_keys = SplitKeysOf(table, splitter, conf, pictures.ContentHashes(), info.notices);
  if (!conf.embedded()) return nullptr;
  std::unique_ptr<EncodedRows> columns =
      FitAndEncode(table, features, TrainedSamplesOf(pictures, input.store_conf()), input, info);
  AddColumnsField(*columns, info);
  return columns;
}

}  // namespace singa::data
