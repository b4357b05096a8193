#include <algorithm>
#include <cmath>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/image/file_names.h"
#include "data/table/text_table.h"
#include "data/text/words.h"
#include "tools/init/survey.h"

namespace singa::init {
namespace {

constexpr size_t kMostClasses = 10;

struct ColumnSurvey {
  std::set<std::string_view> distinct;
  bool whole = true;  ///< Whether all are whole numbers.
  bool counts;        ///< Whether each is one more than that of the row before.

  ColumnSurvey(const io::Table& table, size_t column) : counts(table.rows.size() > kMostClasses) {
    double before = table.NumberIn(table.rows.front().cells[column]).value_or(0) - 1;
    for (const io::Record& row : table.rows) {
      const double number = table.NumberIn(row.cells[column]).value_or(0.5);
      counts = counts && number == std::exchange(before, number) + 1;
      if (io::IsMissing(row.cells[column])) continue;
      distinct.insert(row.cells[column]);
      whole = whole && number == std::floor(number);
    }
  }
};

void SurveyTarget(const io::Table& table, const std::string& task, TableProto& conf,
                  Survey& survey) {
  const std::string name = conf.target(0);
  const size_t column = table.IndexOf(name);
  const ColumnSurvey cells(table, column);
  const bool numeric = data::LooksNumeric(table, column);
  if (task == "regression") return;
  if (task == "multi-label" || (task.empty() && !numeric)) {
    const std::string separator = TagSeparatorOf(cells.distinct, !task.empty(), false);
    if (separator.empty()) return;
    conf.set_tag_separator(separator);
    survey.findings.push_back(
        fmt::format("\"{}\" lists any number of labels{}", name,
                    task.empty() ? "; --task classes takes each list for one class" : ""));
  } else if (numeric &&
             (task == "classes" || (cells.whole && cells.distinct.size() <= kMostClasses))) {
    conf.add_categorical(name);
    if (!task.empty()) return;
    survey.findings.push_back(
        fmt::format("\"{}\" has only {} different whole numbers, which are taken for classes", name,
                    cells.distinct.size()));
  } else if (numeric && cells.whole) {
    // Data sets often number their classes from 0.
    const bool numbered = std::ranges::all_of(cells.distinct, [&](std::string_view cell) {
      const double number = table.NumberIn(cell).value_or(-1);
      return number >= 0 && number < static_cast<double>(cells.distinct.size());
    });
    Require(!numbered || conf.text().empty(),
            "{}: \"{}\" has the numbers from 0 to {}, which could be classes or quantities; say "
            "--task classes or --task regression",
            table.source, name, cells.distinct.size() - 1);
  }
}

/// Finds the free text, and the columns that only name their rows.
void SurveyFeatures(const io::Table& table, TableProto& conf, Survey& survey) {
  constexpr size_t kMostCategories = 1000;
  const bool texts_named = !conf.text().empty();
  for (size_t column = 0; column < table.columns.size(); ++column) {
    const std::string& name = table.columns[column];
    if (name.empty() || data::Lists(conf.ignore(), name) || data::Lists(conf.text(), name))
      continue;
    Require(!data::HasImageEnding(table.rows.front().cells[column]),
            "{}: \"{}\" names pictures, which are not in the folders around it; move the table "
            "beside them, or else --ignore that column",
            table.source, name);
    if (data::Lists(conf.target(), name)) continue;
    const ColumnSurvey cells(table, column);
    const bool numeric = data::LooksNumeric(table, column);
    if (!texts_named && !numeric && data::HoldsSentences(table, column)) {
      conf.add_text(name);
    } else if (cells.counts || (!numeric && cells.distinct.size() >
                                                std::min(kMostCategories, table.rows.size() / 2))) {
      conf.add_ignore(name);
      survey.findings.push_back(
          fmt::format("\"{}\" is ignored, as it seems only to name its rows", name));
    }
  }
}

void NoteUnread(const io::Table& table, const TableProto& conf, Survey& survey) {
  std::vector<std::string> unread = table.columns;
  std::erase_if(unread, [&](const std::string& name) {
    return name.empty() || data::Lists(conf.text(), name) || data::Lists(conf.target(), name) ||
           data::Lists(conf.ignore(), name);
  });
  if (!unread.empty())
    survey.findings.push_back("an encoder reads only text, which leaves out the columns " +
                              ListSome(unread));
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

void SurveyTable(const InitOptions& options, Survey& survey) {
  LayerProto& input = survey.inputs.front();
  TableProto& conf = *input.mutable_table_conf();
  conf.mutable_target()->Add(options.targets.begin(), options.targets.end());
  conf.mutable_ignore()->Add(options.ignore.begin(), options.ignore.end());
  conf.mutable_text()->Add(options.texts.begin(), options.texts.end());
  const bool tokenizes = data::TokenizesTable(input);
  const io::Table table = tokenizes
                              ? data::ReadTextTable(input)
                              : io::Table::Read(input.store_conf().path(), {},
                                                data::ColumnsNamedBy(input), options.encoding);
  for (const std::string& name : options.ignore) table.IndexOf(name);  // It throws for a slip.
  if (options.targets.empty())
    survey.findings.push_back(fmt::format("\"{}\" is taken for the target", conf.target(0)));
  tokenizes ? NoteUnread(table, conf, survey) : SurveyFeatures(table, conf, survey);
  if (conf.target_size() == 1) SurveyTarget(table, options.task, conf, survey);
}

}  // namespace singa::init
