#include "tools/init/table/table_survey.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "data/format.h"
#include "data/image/file_names.h"
#include "data/table/text_table.h"
#include "data/text/words.h"
#include "io/formats/delimited_text.h"
#include "io/table/cell_text.h"

namespace singa::init {
namespace {

/// Returns the header's own spelling of a column, which may also be given as "first", as "last" or
/// by its place from 1.
std::string ColumnCalled(const io::Table& table, const std::string& name) {
  const std::vector<std::string>& names = table.names();
  double place = io::ParseNumber(name).value_or(0);
  if (name == "first" || name == "last")
    place = name == "first" ? 1 : static_cast<double>(names.size());
  const bool by_place = !table.Find(name) && place >= 1 && place == std::floor(place) &&
                        place <= static_cast<double>(names.size());
  return by_place ? names[static_cast<size_t>(place) - 1] : names[table.IndexOf(name)];
}

void WriteRoles(const InitOptions& options, TableProto& conf) {
  conf.mutable_ignore()->Add(options.ignore.begin(), options.ignore.end());
  conf.mutable_categorical()->Add(options.categorical.begin(), options.categorical.end());
  conf.mutable_missing()->Add(options.missing.begin(), options.missing.end());
  if (!options.group.empty()) conf.set_group(options.group);
  if (!options.time.empty()) conf.set_time(options.time);
  if (options.task == "forecast")
    conf.mutable_forecast()->mutable_series()->Add(options.series.begin(), options.series.end());
}

/// No held-out row is of a group that training has seen, so its name cannot help.
void IgnoreGroup(TableProto& conf) {
  if (conf.has_group() && !data::Lists(conf.ignore(), conf.group()) &&
      !data::Lists(conf.target(), conf.group()))
    conf.add_ignore(conf.group());
}

void SpellRoles(const io::Table& table, TableProto& conf) {
  const auto is_none = [&](const std::string& name) {
    return Lowered(name) == "none" && !table.Find(name);
  };
  if (is_none(conf.group())) conf.clear_group();
  if (is_none(conf.time())) conf.clear_time();
  Require(!conf.has_group() || (!conf.has_time() && !conf.has_forecast()),
          "the rows are split either by --group or by their time");
  std::vector<data::ColumnNames*> lists = {conf.mutable_target(), conf.mutable_ignore(),
                                           conf.mutable_text(), conf.mutable_categorical()};
  if (conf.has_forecast()) lists.push_back(conf.mutable_forecast()->mutable_series());
  for (data::ColumnNames* names : lists) {
    for (std::string& name : *names) name = ColumnCalled(table, name);
  }
  if (conf.has_time()) conf.set_time(ColumnCalled(table, conf.time()));
  if (conf.has_group()) conf.set_group(ColumnCalled(table, conf.group()));
  IgnoreGroup(conf);
}

/// The same targets keep their places among a model's outputs.
void OrderTargetsAs(const TableProto& earlier, TableProto& conf) {
  const data::ColumnNames own = conf.target();
  if (!std::ranges::is_permutation(own, earlier.target(), {}, io::HeaderKey, io::HeaderKey)) return;
  for (int i = 0; i < own.size(); ++i)
    conf.set_target(i, *std::ranges::find(own, io::HeaderKey(earlier.target(i)), io::HeaderKey));
}

std::vector<std::string> ColumnsWithoutRole(std::span<const std::string> all,
                                            const TableProto& conf) {
  std::vector<std::string> names(all.begin(), all.end());
  std::erase_if(names, [&](const std::string& name) {
    return name.empty() || data::Lists(conf.ignore(), name) || data::Lists(conf.text(), name) ||
           data::Lists(conf.target(), name);
  });
  return names;
}

void RequireNoPictures(const io::Table& table, std::span<const std::string> names) {
  for (const std::string& name : names) {
    const std::string_view first = *table.columns[table.IndexOf(name)].begin();
    Require(first.find('.') == std::string_view::npos || !data::HasImageEnding(first),
            "{}: \"{}\" names pictures, which are not in the folders around it; move the table "
            "beside them, or else --ignore that column",
            table.source(), name);
  }
}

void FindFreeText(const io::Table& table, TableProto& conf) {
  for (const std::string& name : ColumnsWithoutRole(table.names(), conf)) {
    const size_t column = table.IndexOf(name);
    if (!data::Lists(conf.categorical(), name) && !data::Lists(conf.forecast().series(), name) &&
        name != conf.time() && !data::LooksNumeric(table.columns[column]) &&
        data::HoldsSentences(table, column))
      conf.add_text(name);
  }
}

/// A column stays if the user has named it, if a model to start from reads it, or if there is no
/// other.
void IgnoreCopiesOfTargets(data::TypedTable& table, std::span<const std::string> names,
                           std::span<const std::string> targets, Survey& survey) {
  constexpr size_t kFewestRows = 20;  // In fewer, an honest column may fit by chance.
  TableProto& conf = *survey.inputs.front().mutable_table_conf();
  if (table.rows() < kFewestRows && !survey.image_files() && conf.text().empty()) return;
  std::vector<std::string> copies;
  for (const std::string& name : names) {
    const bool read = survey.earlier_table() != nullptr &&
                      std::ranges::count(survey.earlier_table()->feature(), io::HeaderKey(name),
                                         [](const ColumnProto& column) {
                                           return io::HeaderKey(column.name());
                                         }) > 0;
    if (!read && !data::Lists(conf.categorical(), name) &&
        std::ranges::any_of(targets, [&](const std::string& target) {
          return RepeatsTarget(table[name], table[target], conf);
        }))
      copies.push_back(name);
  }
  if (!CanPredictWithout(table, names, copies, survey)) return;
  for (const std::string& name : copies) {
    conf.add_ignore(name);
    survey.findings.push_back(
        fmt::format("\"{}\" is ignored, as it only repeats the target", name));
  }
}

/// Keeps the targets from leaking through the parsed `features` or through the split, and has the
/// net read those features that are left. `columns` are all that might split the rows.
void ChooseFeaturesAndSplit(data::TypedTable& table, std::span<const std::string> columns,
                            std::span<const std::string> features,
                            std::span<const std::string> targets, const InitOptions& options,
                            Survey& survey) {
  TableProto& conf = *survey.inputs.front().mutable_table_conf();
  // A forecast reads only the past of its columns, and is always split by time.
  if (!conf.has_forecast() && !targets.empty()) {
    IgnoreCopiesOfTargets(table, features, targets, survey);
    std::vector<std::string> splitters(columns.begin(), columns.end());
    std::erase_if(splitters, [&](const std::string& name) {
      return name.empty() || data::Lists(conf.text(), name) || data::Lists(conf.target(), name);
    });
    SurveySplit(table, splitters, ColumnsWithoutRole(features, conf), targets.front(), options,
                survey);
    IgnoreGroup(conf);
  }
  survey.columns = std::ssize(SurveyFeatures(table, ColumnsWithoutRole(features, conf), survey));
}

}  // namespace

data::TypedTable SurveyTable(const InitOptions& options, Survey& survey) {
  LayerProto& input = survey.inputs.front();
  TableProto& conf = *input.mutable_table_conf();
  conf.mutable_target()->Add(options.targets.begin(), options.targets.end());
  conf.mutable_text()->Add(options.texts.begin(), options.texts.end());
  WriteRoles(options, conf);
  const bool tokenizes = data::TokenizesTable(input);
  data::TypedTable table = tokenizes ? data::ReadTextTable(input) : data::TypedTable::Open(input);
  const io::Table& cells = table.cells();
  Require(!conf.target().empty(), "{}: name the column to predict with --target; it has {}",
          table.source(), ListSome(cells.names(), 30));
  SpellRoles(cells, conf);
  if (const TableProto* const earlier = survey.earlier_table()) OrderTargetsAs(*earlier, conf);
  if (options.targets.empty())
    survey.findings.push_back(fmt::format("\"{}\" is taken for the target", conf.target(0)));
  const std::vector<std::string> targets(conf.target().begin(), conf.target().end());
  RequireNoPictures(cells, targets);
  if (!tokenizes) RequireNoPictures(cells, ColumnsWithoutRole(cells.names(), conf));
  if (!tokenizes && options.texts.empty()) FindFreeText(cells, conf);

  const std::vector<std::string> others = ColumnsWithoutRole(cells.names(), conf);
  std::vector<std::string> read = others;
  read.insert(read.end(), targets.begin(), targets.end());
  if (conf.has_time()) read.push_back(conf.time());
  // Classes and tags keep their spelling.
  LayerProto reading = input;
  if (targets.size() == 1 && (options.task == "classes" || options.task == "multi-label"))
    reading.mutable_table_conf()->add_categorical(targets.front());
  const bool numbered =
      targets.size() == 1 && data::LooksNumeric(cells.columns[cells.IndexOf(targets.front())]);
  table.Parse(read, reading);
  if (options.task == "classes" && numbered && !data::Lists(conf.categorical(), targets.front()))
    conf.add_categorical(targets.front());
  if (conf.has_forecast()) {
    SurveyForecast(table, others, options, survey);
  } else if (targets.size() == 1) {
    SurveyTarget(table, options, survey);
  }
  ChooseFeaturesAndSplit(table, cells.names(), others, targets, options, survey);
  return table;
}

void SurveyColumnsBeside(const InitOptions& options, std::span<const std::string> others,
                         std::span<const std::string> labels, Survey& survey) {
  LayerProto& input = survey.inputs.front();
  TableProto& conf = *input.mutable_table_conf();
  WriteRoles(options, conf);
  io::TableHints hints = data::HintsOf(input);
  hints.expected.insert(hints.expected.end(), others.begin(), others.end());
  data::TypedTable table(io::ReadTable(input.store_conf().path(), hints));
  SpellRoles(table.cells(), conf);
  const std::vector<std::string> names =
      options.targets.empty() ? std::vector<std::string>() : ColumnsWithoutRole(others, conf);
  for (const std::string& name : names) {
    if (data::HoldsSentences(table.cells(), table.cells().IndexOf(name))) conf.add_text(name);
  }
  std::vector<std::string> read = names;
  read.insert(read.end(), labels.begin(), labels.end());
  table.Parse(read, input);
  ChooseFeaturesAndSplit(table, others, ColumnsWithoutRole(names, conf), labels, options, survey);
  survey.columns += conf.text_size();
  if (survey.columns == 0 && !conf.has_group() && !conf.has_time()) input.clear_table_conf();
}

}  // namespace singa::init
