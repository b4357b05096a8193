#include "tools/init/table/table_survey.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "data/format.h"
#include "data/image/file_names.h"
#include "data/table/text_table.h"
#include "data/text/words.h"
#include "io/formats/delimited_text.h"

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

void SpellRoles(const io::Table& table, TableProto& conf) {
  std::vector<data::ColumnNames*> lists = {conf.mutable_target(), conf.mutable_ignore(),
                                           conf.mutable_text(), conf.mutable_categorical()};
  if (conf.has_forecast()) lists.push_back(conf.mutable_forecast()->mutable_series());
  for (data::ColumnNames* names : lists) {
    for (std::string& name : *names) name = ColumnCalled(table, name);
  }
  if (conf.has_time()) conf.set_time(ColumnCalled(table, conf.time()));
  if (!conf.has_group()) return;
  conf.set_group(ColumnCalled(table, conf.group()));
  // No held-out row is of a group that training has seen, so its name cannot help.
  if (!data::Lists(conf.ignore(), conf.group()) && !data::Lists(conf.target(), conf.group()))
    conf.add_ignore(conf.group());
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

/// Beside texts and pictures, such a column is the label under another name.
bool MirrorsLabel(const data::Column& column, const data::Column& label) {
  std::map<double, double> labels;
  std::map<double, double> values;
  for (size_t row = 0; row < label.values.size(); ++row) {
    const double value = column.values[row];
    const double own = label.values[row];
    if (std::isnan(own)) continue;
    if (std::isnan(value) || labels.try_emplace(value, own).first->second != own ||
        values.try_emplace(own, value).first->second != value)
      return false;
  }
  return 2 * labels.size() <= label.values.size();
}

/// Has the net read those of the columns that can tell it anything, if there are such.
void UseBesideEncoder(data::TypedTable& table, std::vector<std::string> names,
                      std::span<const std::string> labels, Survey& survey) {
  TableProto& conf = *survey.inputs.front().mutable_table_conf();
  std::erase_if(names, [&](const std::string& name) {
    if (labels.size() != 1 || !MirrorsLabel(table[name], table[labels.front()])) return false;
    conf.add_ignore(name);
    survey.findings.push_back(
        fmt::format("\"{}\" is ignored, as it only repeats the target", name));
    return true;
  });
  survey.columns = std::ssize(SurveyFeatures(table, std::move(names), survey));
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
  if (tokenizes) {
    UseBesideEncoder(table, others, targets, survey);
  } else {
    survey.columns = std::ssize(SurveyFeatures(table, others, survey));
  }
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
  UseBesideEncoder(table, ColumnsWithoutRole(names, conf), labels, survey);
  survey.columns += conf.text_size();
  if (survey.columns == 0 && !conf.has_group() && !conf.has_time()) input.clear_table_conf();
}

}  // namespace singa::init
