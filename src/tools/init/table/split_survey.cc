// Finds the subjects or the time by which a table must be split, so that validation is honest.

#include <algorithm>
#include <tuple>

#include "core/check.h"
#include "core/random.h"
#include "data/image/file_names.h"
#include "tools/init/table/table_survey.h"

namespace singa::init {
namespace {

/// Measures how much more alike the targets of related rows are than those of any two rows.
class TargetLikeness {
 public:
  TargetLikeness(const data::Column& target, const TableProto& conf)
      : targets_(CodesOf(target, conf)),
        classes_(target.has_names() || data::Lists(conf.categorical(), target.name)) {}

  /// These return 1 for equal targets, and 0 for a likeness that chance could explain.
  double WithinGroups(std::span<const double> groups) const {
    return Compare(GapOf(groups, {}), GapOf({}, {}));
  }
  /// `series` may be empty.
  double InTime(std::span<const double> series, std::span<const double> times) const {
    return Compare(GapOf(series, times), GapOf(series, {}));
  }

 private:
  struct Gap {
    double sum = 0, pairs = 0;
  };

  static double Compare(const Gap& related, const Gap& any) {
    constexpr double kStandardErrors = 4;
    if (related.pairs == 0 || any.sum == 0) return 0;
    const double likeness = 1 - related.sum / related.pairs / (any.sum / any.pairs);
    return likeness * std::sqrt(related.pairs) > kStandardErrors ? likeness : 0;
  }

  /// Adds up the differences between the targets of a group's rows that are neighbours in time.
  /// Rows of one time are shuffled, as the file may be sorted by its target.
  Gap GapOf(std::span<const double> groups, std::span<const double> times) const {
    std::vector<std::tuple<double, double, double, double>> rows;
    for (size_t row = 0; row < targets_.size(); ++row) {
      const double group = groups.empty() ? 0 : groups[row];
      const double time = times.empty() ? 0 : times[row];
      if (!std::isnan(group + time + targets_[row]))
        rows.emplace_back(group, time, RandomUniform(0, row), targets_[row]);
    }
    std::ranges::sort(rows);
    Gap gap;
    for (size_t i = 1; i < rows.size(); ++i) {
      if (std::get<0>(rows[i]) != std::get<0>(rows[i - 1])) continue;
      const double difference = std::fabs(std::get<3>(rows[i]) - std::get<3>(rows[i - 1]));
      gap.sum += classes_ && difference > 0 ? 1 : difference;
      ++gap.pairs;
    }
    return gap;
  }

  const std::vector<double> targets_;
  const bool classes_;
};

/// Returns whether the name is such as "patient_id", "UserID" or "subject".
bool IsNamedAsSubject(const std::string& name) {
  std::string key;
  for (const std::string& word : data::WordsOf(name)) key += word;
  for (const char* subject :
       {"patient", "subject", "participant", "person", "individual", "respondent", "volunteer",
        "donor", "speaker", "writer", "student", "employee", "customer", "client", "user", "mrn"}) {
    if (IsNamedAsId(name) && HasWord(name, {subject})) return true;
    for (const char* ending : {"", "id", "name", "number", "num", "code"}) {
      if (key == std::string(subject) + ending) return true;
    }
  }
  return false;
}

/// New rows will mostly have the same shops or products, and the net should know them.
bool IsNamedAsKind(const std::string& name) {
  return HasWord(name, {"store",    "shop",         "category",      "class",   "type",   "kind",
                        "status",   "region",       "city",          "country", "state",  "zone",
                        "area",     "neighborhood", "neighbourhood", "brand",   "item",   "model",
                        "district", "location",     "department",    "product", "channel"});
}

/// The order of such dates says something about a row, and nothing about when it was observed.
bool IsNamedAsAttribute(const std::string& name) {
  return HasWord(name, {"birth", "birthday", "birthdate", "dob", "born", "built", "founded",
                        "joined", "hire", "hired", "since", "expiry", "expires", "last"});
}

/// Returns how many different ids the column has, or 0 unless they repeat.
size_t CountRepeatedIds(const data::Column& column) {
  const ColumnProfile profile(column, column.values.size());
  const bool repeats = column.problem.empty() && column.kind != data::Column::Kind::kDates &&
                       profile.whole && 2 * profile.filled >= column.values.size() &&
                       20 * profile.distinct <= 19 * profile.filled;
  return repeats ? profile.distinct : 0;
}

/// Of several, it returns the one with the fewest values, which likely contains the others.
std::string FindSubjects(data::TypedTable& table, std::span<const std::string> names) {
  constexpr size_t kFewestWithIds = 5;
  constexpr size_t kFewestWithoutIds = 20;  // A "subject" may be one at school.
  std::pair<size_t, std::string> best = {SIZE_MAX, ""};
  for (const std::string& name : names) {
    const size_t count = IsNamedAsSubject(name) ? CountRepeatedIds(table[name]) : 0;
    if (count >= (IsNamedAsId(name) ? kFewestWithIds : kFewestWithoutIds))
      best = std::min(best, {count, name});
  }
  return best.second;
}

/// Returns the column of other ids whose rows have the most similar targets, if they are similar.
std::string FindTellingIds(data::TypedTable& table, std::span<const std::string> names,
                           const TargetLikeness& likeness, const TableProto& conf) {
  constexpr size_t kFewestIds = 10;
  constexpr double kHalfOfTheVariance = 0.3;
  constexpr double kNearlyEqual = 0.9;
  std::pair<double, std::string> best = {0, ""};
  for (const std::string& name : names) {
    if (!IsNamedAsId(name) || CountRepeatedIds(table[name]) < kFewestIds) continue;
    const double own = likeness.WithinGroups(CodesOf(table[name], conf));
    if (own >= (IsNamedAsKind(name) ? kNearlyEqual : kHalfOfTheVariance))
      best = std::max(best, {own, name});
  }
  return best.second;
}

bool MayOrderEvents(const data::Column& column) {
  constexpr size_t kFewestTimes = 30;
  const bool times = column.kind == data::Column::Kind::kDates
                         ? column.has_days
                         : !column.has_names() && HasWord(column.name, {"timestamp"});
  if (!times || !column.problem.empty() || IsNamedAsAttribute(column.name)) return false;
  const ColumnProfile profile(column, kFewestTimes);
  return profile.distinct >= kFewestTimes && 10 * profile.filled >= 9 * column.values.size();
}

/// Returns the column of times along which the target drifts most, in the whole table or within the
/// series that another column tells apart.
std::string FindDrift(data::TypedTable& table, std::span<const std::string> names,
                      const TargetLikeness& likeness, const TableProto& conf) {
  constexpr size_t kMostSeriesColumns = 6;
  constexpr double kLeastLikeness = 0.1;  // An autocorrelation of about 0.2.
  std::vector<std::string> dated(names.begin(), names.end());
  std::erase_if(dated, [&](const std::string& name) { return !MayOrderEvents(table[name]); });
  if (dated.empty()) return {};
  std::vector<std::pair<size_t, std::string>> series;
  for (const std::string& name : names) {
    if (table[name].has_names() || IsNamedAsId(name) || IsNamedAsKind(name))
      series.emplace_back(CountRepeatedIds(table[name]), name);
  }
  std::erase_if(series, [](const auto& each) { return each.first < 2; });
  std::ranges::sort(series, std::greater());
  series.resize(std::min(series.size(), kMostSeriesColumns));
  std::pair<double, std::string> best = {kLeastLikeness, ""};
  for (const std::string& name : dated) {
    best = std::max(best, {likeness.InTime({}, table[name].values), name});
    for (const auto& [count, other] : series)
      best =
          std::max(best, {likeness.InTime(CodesOf(table[other], conf), table[name].values), name});
  }
  return best.second;
}

/// A run that starts from a model keeps its split.
void TakeSplitOf(const TableProto& earlier, const io::Table& table, Survey& survey) {
  TableProto& conf = *survey.inputs.front().mutable_table_conf();
  const std::string& name = earlier.has_time() ? earlier.time() : earlier.group();
  if (name.empty() || !table.Find(name)) return;
  if (earlier.has_time()) {
    conf.set_time(name);
  } else {
    conf.set_group(name);
  }
  survey.findings.push_back(fmt::format("the rows are split by \"{}\", as the model's were", name));
}

}  // namespace

bool MayNameGroups(const std::string& name) { return IsNamedAsId(name) || IsNamedAsSubject(name); }

void SurveySplit(data::TypedTable& table, std::span<const std::string> columns,
                 std::span<const std::string> features, const std::string& target,
                 const InitOptions& options, Survey& survey) {
  const LayerProto& input = survey.inputs.front();
  TableProto& conf = *survey.inputs.front().mutable_table_conf();
  if (conf.has_group() || conf.has_time() || survey.has_validation_input()) return;
  const bool may_group = options.group.empty();
  const bool may_order = options.time.empty();
  if (const TableProto* const earlier = survey.earlier_table()) {
    if (may_group && may_order) TakeSplitOf(*earlier, table.cells(), survey);
    return;
  }
  // What the net does not see still relates the rows.
  table.Parse(columns, input);
  std::vector<std::string> ids(columns.begin(), columns.end());
  std::erase_if(ids, [&](const std::string& name) {
    return !may_group || !MayNameGroups(name) || data::Lists(conf.categorical(), name) ||
           RepeatsTarget(table[name], table[target], conf) ||
           !CanPredictWithout(table, features, {&name, 1}, survey);
  });
  const TargetLikeness likeness(table[target], conf);
  std::string group = FindSubjects(table, ids);
  const std::string time =
      group.empty() && may_order ? FindDrift(table, columns, likeness, conf) : "";
  if (!time.empty()) {
    conf.set_time(time);
    survey.findings.push_back(
        fmt::format("validation has the latest rows by \"{}\", as rows that are close in time have "
                    "similar targets; --time none takes rows from all times",
                    time));
    return;
  }
  if (group.empty()) group = FindTellingIds(table, ids, likeness, conf);
  if (group.empty()) return;
  conf.set_group(group);
  survey.findings.push_back(
      fmt::format("the rows of each \"{}\" stay on one side of the split, and the net does not see "
                  "that column; if new rows will have the same ids, say --group none",
                  group));
}

}  // namespace singa::init
