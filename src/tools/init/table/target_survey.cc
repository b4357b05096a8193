#include <algorithm>
#include <set>

#include "core/check.h"
#include "data/class_names.h"
#include "data/table/features.h"
#include "io/formats/delimited_text.h"
#include "tools/init/table/table_survey.h"

namespace singa::init {
namespace {

/// Up to so many different whole numbers could be classes, whatever they are.
constexpr size_t kFewCodes = 20;
constexpr size_t kMostCodes = 1000;

enum class Task : uint8_t { kClasses, kRegression, kInDoubt };

Task TaskOfNumbers(const data::Column& column, const ColumnProfile& profile, bool from_text) {
  if (!profile.whole || column.form.has_unit() || profile.distinct > kMostCodes)
    return Task::kRegression;
  if (profile.distinct <= 2) return Task::kClasses;
  if (profile.filled < 3 * profile.distinct) return Task::kRegression;
  // Data sets often number their classes from 0 or from 1.
  const bool numbered = (profile.low == 0 || profile.low == 1) &&
                        profile.high - profile.low + 1 == static_cast<double>(profile.distinct);
  const bool measures = HasWord(column.name, {"count", "num", "age", "price", "amount", "total",
                                              "sales", "quantity", "days", "years"});
  if (!measures && HasWord(column.name, {"class", "category", "type", "kind", "species", "cluster",
                                         "segment", "digit"}))
    return Task::kClasses;
  if (measures) return Task::kRegression;
  if (numbered && profile.distinct <= kFewCodes / 2 &&
      HasWord(column.name, {"label", "target", "y"}))
    return Task::kClasses;
  const bool may_name = from_text || HasWord(column.name, {"label", "code", "id", "target"});
  return profile.distinct <= kFewCodes || (numbered && may_name) ? Task::kInDoubt
                                                                 : Task::kRegression;
}

void SurveyNumbers(const data::TypedTable& table, const data::Column& column, Survey& survey) {
  TableProto& conf = *survey.inputs.front().mutable_table_conf();
  const ColumnProfile profile(column, kMostCodes);
  Task task = TaskOfNumbers(column, profile, !conf.text().empty());
  if (const TableProto* const earlier = survey.earlier_table();
      task == Task::kInDoubt && earlier != nullptr && data::Lists(earlier->target(), column.name))
    task = earlier->target_scale().empty() ? Task::kClasses : Task::kRegression;
  Require(task != Task::kInDoubt,
          "{}: \"{}\" has {} different whole numbers from {} to {}, which could be classes or "
          "quantities; say --task classes or --task regression",
          table.source(), column.name, profile.distinct, profile.low, profile.high);
  if (task == Task::kClasses) conf.add_categorical(column.name);
  if (profile.whole && profile.distinct > 2 &&
      (task == Task::kClasses || profile.distinct <= kFewCodes)) {
    survey.findings.push_back(fmt::format(
        "the {} different whole numbers of \"{}\" are taken for {}", profile.distinct, column.name,
        task == Task::kClasses ? "classes; --task regression takes them for quantities"
                               : "quantities; --task classes takes them for classes"));
  }
}

/// "NA" is also North America and Namibia, where the other classes are such codes.
void SurveyNa(const data::TypedTable& table, const data::Column& column, Survey& survey) {
  TableProto& conf = *survey.inputs.front().mutable_table_conf();
  std::vector<data::CountedName> names = column.names.Counted();
  const auto na = std::ranges::find(names, "NA", &data::CountedName::name);
  if (!conf.missing().empty() || na == names.end()) return;
  const bool common = 5 * na->count >= std::ssize(column.values);
  const bool codes = data::AreLetterCodes(names);
  const bool pairs = std::ranges::count(names, 2, [](const data::CountedName& each) {
                       return each.name.size();
                     }) > 1;
  Require(
      (codes && pairs) || (!codes && !common),
      "{}: \"NA\" in {} rows of \"{}\" could be a class or a missing value; say --missing NA to "
      "leave those rows out, or --missing '' to keep it as a class",
      table.source(), na->count, column.name);
  if (!codes) return;
  conf.add_missing("");
  survey.findings.emplace_back(
      "\"NA\" is taken for a class, like the other codes; --missing NA leaves its rows out");
}

/// Scores and thresholds are for the second of two classes, which should be the one to be found.
void PutRareClassSecond(const data::Column& column, Survey& survey) {
  LayerProto& input = survey.inputs.front();
  const data::MissingWords missing(input.table_conf());
  std::vector<data::CountedName> names = column.names.Counted();
  std::erase_if(names, [&](const data::CountedName& each) { return missing.InNames(each.name); });
  names = data::MergeSpellings(names);
  if (names.size() != 2) return;
  std::ranges::sort(names, {}, &data::CountedName::name);
  const auto& [first, count] = names.front();
  if (data::TruthOf(first) == 0 || io::ParseNumber(first).value_or(1) <= 0 || first == "N" ||
      2 * count > names.back().count)
    return;
  input.mutable_store_conf()->add_class_name(std::string(names.back().name));
  input.mutable_store_conf()->add_class_name(std::string(first));
  survey.findings.push_back(
      fmt::format("\"{}\" is the rarer class, so F1 and any threshold are for it", first));
}

}  // namespace

/// Unless the user has `asked` for them, only tags that recur in several combinations show that.
std::string TagSeparatorOf(const std::set<std::string_view>& cells, bool asked, bool spaces) {
  const bool bracketed = std::ranges::all_of(
      cells, [](std::string_view cell) { return cell.starts_with('[') && cell.ends_with(']'); });
  if (bracketed) return R"([],'")";  // As Python prints a list.
  for (const char* separator : {"|", ";", ",", " "}) {
    std::set<std::string_view> tags;
    bool splits = false;
    for (const std::string_view cell : cells) {
      const std::vector<std::string_view> own = data::SplitTags(cell, separator);
      splits = splits || own.size() > 1;
      tags.insert(own.begin(), own.end());
    }
    const bool recur =
        tags.size() < cells.size() && (spaces || separator[0] != ' ') &&
        std::ranges::any_of(tags, [&](std::string_view tag) { return cells.contains(tag); });
    if (splits && (asked || recur)) return separator;
  }
  return asked ? "|" : "";
}

void SurveyTarget(data::TypedTable& table, const InitOptions& options, Survey& survey) {
  TableProto& conf = *survey.inputs.front().mutable_table_conf();
  const data::Column& column = table[conf.target(0)];
  const std::string& task = options.task;
  if (!column.has_names()) {
    if (task.empty() && column.kind == data::Column::Kind::kNumbers && column.problem.empty())
      SurveyNumbers(table, column, survey);
    if (data::Lists(conf.categorical(), column.name)) {
      data::Column classes = column;
      classes.ConvertToNames();
      PutRareClassSecond(classes, survey);
    }
    return;
  }
  if (task == "regression") {
    const std::vector<data::CountedName> names = column.names.Counted();
    const auto word = std::ranges::find_if(
        names, [](const data::CountedName& each) { return !io::ParseNumber(each.name); });
    Fail("{}: regression needs numbers, and \"{}\" has {}", table.source(), column.name,
         word != names.end() ? fmt::format("\"{:.40}\"", word->name) : "codes");
  }
  if (task != "classes") {
    std::set<std::string_view> cells;
    for (const data::CountedName& each : column.names.Counted()) cells.insert(each.name);
    const std::string separator = TagSeparatorOf(cells, !task.empty(), false);
    if (!separator.empty()) {
      conf.set_tag_separator(separator);
      survey.findings.push_back(
          fmt::format("\"{}\" lists any number of labels{}", column.name,
                      task.empty() ? "; --task classes takes each list for one class" : ""));
      return;
    }
  }
  SurveyNa(table, column, survey);
  PutRareClassSecond(column, survey);
}

}  // namespace singa::init
