#include <algorithm>
#include <map>
#include <unordered_set>

#include "core/check.h"
#include "core/text.h"
#include "data/image/file_names.h"
#include "tools/init/table/table_survey.h"

namespace singa::init {
namespace {

/// In fewer rows, any column may rise or have no value twice.
constexpr size_t kFewestRowsForIds = 11;

bool IsNamedAsCode(const std::string& name) {
  return IsNamedAsId(name) ||
         (HasWord(name, {"zip", "zipcode", "postcode", "plz", "code", "sku"}) &&
          !HasWord(name, {"of", "lines", "size", "length", "count"}));
}

/// Whether each is greater than the one before it, or each is less.
bool AreInOrder(std::span<const double> values) {
  const auto breaks = [&](const auto& follows) {
    return std::ranges::adjacent_find(values, std::not_fn(follows)) != values.end();
  };
  return !breaks(std::less()) || !breaks(std::greater());
}

/// Such numbers tell the net the order of the rows, which is often that of their targets.
bool NumbersItsRows(const data::Column& column, const ColumnProfile& profile) {
  const std::span<const double> values = column.values;
  const auto rows = static_cast<double>(values.size());
  if (!profile.whole || column.form.has_unit() || profile.filled < values.size()) return false;
  const bool named = IsNamedAsId(column.name);
  if (!named && HasWord(column.name, {"year", "age", "time", "timestamp", "month", "week", "day",
                                      "hour", "seconds", "score", "rank"}))
    return false;
  const double span = profile.high - profile.low + 1;
  // A table may also be sorted by a quantity, whose values lie further apart than counted ones.
  const bool counted = named || span <= 4 * rows || span < profile.low ||
                       span - 1 == (rows - 1) * std::fabs(values[1] - values[0]) ||
                       HasWord(column.name, {"serial", "row", "index", "record", "order"});
  if (AreInOrder(values)) return counted;
  if (!named && (span < rows || span > 1.5 * rows)) return false;
  const auto distinct = static_cast<double>(ColumnProfile(column, values.size()).distinct);
  return distinct >= (named ? 0.9 : 1) * rows;
}

/// A column that is often empty says something by that alone.
bool NamesItsRows(const data::Column& column) {
  const size_t rows = column.values.size();
  size_t alone = 0;
  for (const data::CountedName& each : column.names.Counted()) alone += each.count == 1 ? 1 : 0;
  return 2 * alone > rows && 10 * ColumnProfile(column, 0).filled > 9 * rows;
}

/// Returns why the column is of no use, or nothing.
const char* ReasonToIgnore(const data::Column& column) {
  if (column.values.size() < kFewestRowsForIds) return nullptr;
  const ColumnProfile profile(column, 1);
  if (profile.filled == 0) return "is empty";
  if (profile.distinct == 1 && profile.filled == column.values.size())
    return "has one value in all rows";
  if (column.has_names()) return NamesItsRows(column) ? "seems only to name its rows" : nullptr;
  return column.kind == data::Column::Kind::kNumbers && NumbersItsRows(column, profile)
             ? "seems only to number its rows"
             : nullptr;
}

/// Returns the target and the column's value of each row that has both.
std::vector<std::pair<double, double>> PairsOf(std::span<const double> targets,
                                               std::span<const double> values) {
  std::vector<std::pair<double, double>> pairs;
  for (size_t row = 0; row < targets.size(); ++row) {
    if (!std::isnan(targets[row] + values[row])) pairs.emplace_back(targets[row], values[row]);
  }
  return pairs;
}

/// Returns whether each class has one value, which no other class has.
bool RenamesClasses(std::span<const double> targets, std::span<const double> values) {
  std::map<double, double> value_of;
  std::map<double, double> class_of;
  size_t rows = 0;
  for (size_t row = 0; row < targets.size(); ++row) {
    if (std::isnan(targets[row] + values[row])) continue;
    ++rows;
    if (value_of.try_emplace(targets[row], values[row]).first->second != values[row] ||
        class_of.try_emplace(values[row], targets[row]).first->second != targets[row])
      return false;
  }
  return value_of.size() > 1 && 2 * value_of.size() <= rows && 2 * rows > targets.size();
}

/// Returns whether the column has the target's numbers, or has them in another scale and under a
/// name like the target's, as "log_price" does. An exact law under another name is honest.
bool RescalesNumbers(const data::Column& column, const data::Column& target) {
  if (column.kind != data::Column::Kind::kNumbers) return false;
  std::vector<std::pair<double, double>> pairs = PairsOf(target.values, column.values);
  if (2 * pairs.size() <= target.values.size()) return false;
  if (std::ranges::all_of(pairs, [](const auto& pair) { return pair.first == pair.second; }))
    return true;
  const std::vector<std::string> own = data::WordsOf(column.name);
  if (std::ranges::find_first_of(own, data::WordsOf(target.name)) == own.end()) return false;
  std::ranges::sort(pairs);
  return pairs.front().second < pairs.back().second &&
         std::ranges::is_sorted(pairs, {}, &std::pair<double, double>::second);
}

}  // namespace

bool IsNamedAsId(const std::string& name) {
  const std::vector<std::string> words = data::WordsOf(name);
  const std::string last = words.empty() ? "" : words.back();
  return last == "id" || last == "uid" || last == "key" || last == "nr" || last == "no" ||
         name == "#" || name.starts_with("Unnamed: ") ||
         HasWord(name, {"idx", "rownames", "rowid"}) || (!words.empty() && words.front() == "id");
}

std::vector<double> CodesOf(const data::Column& column, const TableProto& conf) {
  std::vector<double> codes = column.values;
  if (!column.has_names()) return codes;
  const data::MissingWords missing(conf);
  data::NameList keys;
  std::vector<double> code_of(column.names.size(), NAN);
  for (size_t i = 0; i < code_of.size(); ++i) {
    if (!missing.InNames(column.names[i]))
      code_of[i] = static_cast<double>(keys.Add(data::NameKey(column.names[i])));
  }
  for (double& code : codes) code = std::isnan(code) ? NAN : code_of[static_cast<size_t>(code)];
  return codes;
}

bool RepeatsTarget(const data::Column& column, const data::Column& target, const TableProto& conf) {
  // Only the labels of pictures are no target of the table, and their numbers are mostly classes.
  const bool classes = target.has_names() || data::Lists(conf.categorical(), target.name) ||
                       conf.target().empty() || ColumnProfile(target, 2).distinct <= 2;
  if (!classes) return target.values.size() >= kFewestRowsForIds && RescalesNumbers(column, target);
  const std::vector<double> targets = CodesOf(target, conf);
  std::vector<double> values = CodesOf(column, conf);
  if (RenamesClasses(targets, values)) return true;
  // An empty cell may also be what one class has.
  for (double& value : values) value = std::isnan(value) ? INFINITY : value;
  return RenamesClasses(targets, values);
}

bool CanPredictWithout(data::TypedTable& table, std::span<const std::string> features,
                       std::span<const std::string> lost, const Survey& survey) {
  return survey.image_files() || !survey.inputs.front().table_conf().text().empty() ||
         std::ranges::any_of(features, [&](const std::string& name) {
           return std::ranges::count(lost, name) == 0 && ReasonToIgnore(table[name]) == nullptr;
         });
}

ColumnProfile::ColumnProfile(const data::Column& column, size_t enough) {
  std::unordered_set<double> seen;
  for (const double value : column.values) {
    if (seen.size() > enough) break;
    if (!std::isnan(value)) seen.insert(value);
  }
  distinct = seen.size();
  filled = std::ranges::count_if(column.values, [](double value) { return !std::isnan(value); });
  whole = std::ranges::none_of(column.values, [](double value) {
    return std::fabs(value) >= 0x1p62 || std::fabs(value - std::trunc(value)) > 0;
  });
  if (!whole) return;
  for (const double value : column.values) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
}

bool HasWord(const std::string& name, std::initializer_list<std::string_view> words) {
  const std::vector<std::string> own = data::WordsOf(name);
  return std::ranges::find_first_of(own, words) != own.end();
}

std::vector<std::string> SurveyFeatures(data::TypedTable& table, std::vector<std::string> names,
                                        Survey& survey) {
  TableProto& conf = *survey.inputs.front().mutable_table_conf();
  std::map<std::string_view, std::vector<std::string>> ignored;
  std::erase_if(names, [&](const std::string& name) {
    if (name == conf.time() || data::Lists(conf.categorical(), name) ||
        data::Lists(conf.forecast().series(), name))
      return false;
    const data::Column& column = table[name];
    if (const char* const reason = ReasonToIgnore(column)) {
      ignored[reason].push_back(name);
      return true;
    }
    if (column.kind == data::Column::Kind::kNumbers && IsNamedAsCode(name) &&
        ColumnProfile(column, 0).whole)
      conf.add_categorical(name);
    return false;
  });
  for (const auto& [reason, columns] : ignored) {
    conf.mutable_ignore()->Add(columns.begin(), columns.end());
    survey.findings.push_back(
        columns.size() <= 1 ? fmt::format("\"{}\" is ignored, as it {}", columns.front(), reason)
                            : fmt::format("{} are ignored, as each {}", ListSome(columns), reason));
  }
  return names;
}

}  // namespace singa::init
