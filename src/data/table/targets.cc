#include "data/table/targets.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/table/features.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

bool HasTags(const TableProto& conf) {
  return !conf.tag_separator().empty() && conf.target_size() == 1;
}

/// Returns false, and changes nothing, unless each row's name is a yes or a no.
bool NumberYesAndNo(Column& column) {
  std::vector<double> values(column.values.size());
  for (size_t row = 0; row < values.size(); ++row) {
    const std::optional<int> truth = TruthOf(column.NameAt(row));
    if (!truth) return false;
    values[row] = *truth;
  }
  column = {column.name, Column::Kind::kNumbers, std::move(values)};
  return true;
}

/// It looks each different name up once.
Labels ClassesOfRows(const TypedTable& table, const Column& column, StoreProto store) {
  std::vector<CountedName> counted(column.names.size());
  for (const double value : column.values) ++counted[static_cast<size_t>(value)].count;
  std::vector<std::string_view> written;
  std::vector<size_t> places(counted.size());
  for (size_t i = 0; i < counted.size(); ++i) {
    counted[i].name = column.names[i];
    places[i] = written.size();
    if (counted[i].count > 0) written.push_back(counted[i].name);
  }
  std::erase_if(counted, [](const CountedName& each) { return each.count == 0; });
  if (store.class_name().empty()) {
    for (std::string& name : ClassNamesOf(counted)) store.add_class_name(std::move(name));
  }
  Labels labels = LabelsByName(written, store, [&](int64_t place) {
    size_t row = 0;
    while (column.NameAt(row) != written[place]) ++row;
    return table.cells().Locate(row);
  });
  const std::vector<float> classes = std::exchange(labels.values, {});
  labels.values.reserve(column.values.size());
  for (const double value : column.values)
    labels.values.push_back(classes[places[static_cast<size_t>(value)]]);
  return labels;
}

}  // namespace

void DropUnlabelledRows(TypedTable& table, const TableProto& conf,
                        std::vector<std::string>& notices) {
  if (HasTags(conf)) return;  // An empty list says that none applies.
  const MissingWords missing(conf);
  std::vector<bool> kept(table.rows(), true);
  for (const std::string& name : conf.target()) {
    const Column& column = table[name];
    std::vector<bool> unnamed(column.names.size());
    for (size_t i = 0; i < unnamed.size(); ++i) unnamed[i] = missing.InNames(column.names[i]);
    for (size_t row = 0; row < kept.size(); ++row) {
      const double value = column.values[row];
      if (std::isnan(value) || (column.has_names() && unnamed[static_cast<size_t>(value)]))
        kept[row] = false;
    }
  }
  std::vector<std::string> lines;
  for (size_t row = 0; row < kept.size(); ++row) {
    if (!kept[row]) lines.push_back(std::to_string(table.cells().lines[row]));
  }
  Require(lines.size() < table.rows(), "{}: no row has a value for each target", table.source());
  if (lines.empty()) return;
  table.KeepRows(kept);
  notices.push_back(fmt::format("{}: rows without a target are left out, on line{} {}",
                                table.source(), lines.size() > 1 ? "s" : "", ListSome(lines)));
}

Labels ClassifyRows(TypedTable& table, const LayerProto& input) {
  const TableProto& conf = input.table_conf();
  for (const std::string& name : conf.target()) {
    Column& column = table[name];
    RequireField(column.kind != Column::Kind::kDates, "table_conf.target",
                 "{}: the target \"{}\" has dates; predict a number of days instead, or take them "
                 "for classes with --categorical (table_conf.categorical in a job)",
                 table.source(), name);
    // A single target of such words has classes of those names instead.
    RequireField(conf.target_size() == 1 || !column.has_names() || NumberYesAndNo(column),
                 "table_conf.target",
                 "a target with classes must be the only one; several must all be numbers, or yes "
                 "and no");
  }
  const Column& column = table[conf.target(0)];
  if (!column.has_names()) return {.source = table.source()};
  if (!HasTags(conf)) return ClassesOfRows(table, column, input.store_conf());
  std::vector<std::string_view> lists(table.rows());
  for (size_t row = 0; row < lists.size(); ++row) lists[row] = column.NameAt(row);
  return LabelsByTags(lists, conf.tag_separator(), input.store_conf(),
                      [&](int64_t row) { return table.cells().Locate(row); });
}

void ScaleTargets(TypedTable& table, const std::vector<bool>& trained, TableProto& conf,
                  Dataset::Info& info) {
  for (int i = conf.target_scale().empty() ? 0 : conf.target_size(); i < conf.target_size(); ++i) {
    const Column& column = table[conf.target(i)];
    ColumnProto& scale = *conf.add_target_scale();
    // Yes and no stay as they are, for a binary cross-entropy.
    if (std::ranges::any_of(column.values, [](double value) { return value != 0 && value != 1; }))
      scale = FitNumbers(column, trained);
    scale.set_name(conf.target(i));
    scale.clear_may_be_missing();
  }
  const int width = conf.target_scale_size();
  io::Reserve(table.source(), info.labels.values, table.rows() * width);
  info.labels.values.resize(table.rows() * width);
  info.labels.shape = {width};
  for (int i = 0; i < width; ++i) {
    const ColumnProto* const scale = &conf.target_scale(i);
    RequireField(Lists(conf.target(), scale->name()), "table_conf.target_scale",
                 "\"{}\" is not among the targets", scale->name());
    const std::vector<double>& values = table[scale->name()].values;
    for (size_t row = 0; row < values.size(); ++row)
      info.labels.values[row * width + i] =
          static_cast<float>((values[row] - scale->mean()) / scale->std());
    info.remarks.push_back(
        fmt::format("target \"{}\": {}", scale->name(), DescribeFeatures({&scale, 1})));
  }
}

}  // namespace singa::data
