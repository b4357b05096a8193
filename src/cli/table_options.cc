#include "cli/table_options.h"

namespace singa::cli {
namespace {

constexpr const char* kTableGroup = "Tables";

/// Adds an option that takes one of two words.
template <typename Value>
void AddChoice(CLI::App& app, const char* name, std::optional<Value>& chosen,
               const std::map<std::string, Value>& choices, const char* help) {
  std::vector<std::string> words;
  words.reserve(choices.size());
  for (const auto& choice : choices) words.push_back(choice.first);
  app.add_option_function<std::string>(
         name, [&chosen, choices](const std::string& word) { chosen = choices.at(word); }, help)
      ->transform(CLI::IsMember(words, CLI::ignore_case).description(""))
      ->type_name(words.front() + "|" + words.back())
      ->group(kTableGroup);
}

}  // namespace

void AddColumnsOption(CLI::App& app, const char* name, std::vector<std::string>& columns,
                      const char* help) {
  app.add_option(name, columns, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("COLUMNS");
}

void AddTableOptions(CLI::App& app, TableOptions& options) {
  AddChoice(
      app, "--decimal", options.decimal_mark,
      {{"point", TableOptions::DecimalMark::kPoint}, {"comma", TableOptions::DecimalMark::kComma}},
      "The decimal mark, where the file does not show it");
  AddChoice(app, "--dates", options.date_order,
            {{"day-first", TableOptions::DateOrder::kDayFirst},
             {"month-first", TableOptions::DateOrder::kMonthFirst}},
            "The order in 03/04/2025, where the file does not show it");
  AddChoice(app, "--header", options.header, {{"yes", true}, {"no", false}},
            "Whether a line names the columns (default: inferred)");
  app.add_option("--sheet", options.sheet,
                 "The sheet of a workbook (default: the one with the columns)")
      ->type_name("NAME")
      ->group(kTableGroup);
}

void AddRoleOptions(CLI::App& app, InitOptions& options) {
  AddColumnsOption(app, "--categorical", options.categorical,
                   "Columns whose numbers are only names");
  app.add_option_function<std::vector<std::string>>(
         "--missing",
         [&options](const std::vector<std::string>& lists) {
           for (const std::string& list : lists) {
             for (std::string& word : CLI::detail::split(list, ','))
               options.missing.push_back(std::move(word));
           }
         },
         "What stands for a missing value, such as -999; '' makes NA a name")
      ->allow_extra_args(false)
      ->type_name("WORDS");
  app.add_option("--group", options.group,
                 "Keep each of its values on one side of the split, or none (default: inferred)")
      ->type_name("COLUMN");
  app.add_option("--time", options.time,
                 "Validate on the latest rows by this column, or none (default: inferred)")
      ->type_name("COLUMN");
  AddColumnsOption(app, "--series", options.series,
                   "The columns that tell a forecast's series apart (default: inferred)");
  app.add_option("--horizon", options.horizon, "How many steps a forecast predicts (default: 1)")
      ->check(CLI::Range(1, 4096).description(""))
      ->type_name("N");
  app.add_option(
         "--threshold", options.threshold,
         "Choose one for two classes by f1, balanced-accuracy, accuracy, recall=R or precision=P")
      ->type_name("GOAL");
  for (const char* name :
       {"--categorical", "--missing", "--group", "--time", "--series", "--horizon"})
    app.get_option(name)->group(kTableGroup);
}

}  // namespace singa::cli
