#pragma once

// What `singa init` makes of a table's columns. Every failure is an InputError.

#include <memory>

#include "data/catalog.h"
#include "data/table/typed_table.h"
#include "tools/init/survey.h"

namespace singa::init {

/// Gives each column of the first input its role, and returns the table with those parsed.
data::TypedTable SurveyTable(const InitOptions& options, Survey& survey);
/// The same for the columns that a list of pictures has beside them and their labels.
void SurveyColumnsBeside(const InitOptions& options, std::span<const std::string> others,
                         std::span<const std::string> labels, Survey& survey);

/// Decides between classes, tags and numbers for the one target of a parsed table.
void SurveyTarget(data::TypedTable& table, const InitOptions& options, Survey& survey);

/// Ignores those of the parsed columns that only name their rows, and makes categories of codes.
/// Returns the others.
std::vector<std::string> SurveyFeatures(data::TypedTable& table, std::vector<std::string> names,
                                        Survey& survey);

/// Returns whether the column is the target under another name.
bool RepeatsTarget(const data::Column& column, const data::Column& target, const TableProto& conf);
/// Returns whether the net has anything to read if it loses those of its parsed `features`.
bool CanPredictWithout(data::TypedTable& table, std::span<const std::string> features,
                       std::span<const std::string> lost, const Survey& survey);

/// Gives the first input a group or a time from among the `columns`, if a split of single rows
/// would leak. The `features` and the target must have been parsed.
void SurveySplit(data::TypedTable& table, std::span<const std::string> columns,
                 std::span<const std::string> features, const std::string& target,
                 const InitOptions& options, Survey& survey);
/// Returns whether SurveySplit might take a column of that name for groups.
bool MayNameGroups(const std::string& name);

/// Finds the time and the series of a forecast among those parsed columns.
void SurveyForecast(data::TypedTable& table, std::span<const std::string> names,
                    const InitOptions& options, Survey& survey);

/// What the values of a column are like.
struct ColumnProfile {
  /// It counts up to about `enough` different ones.
  ColumnProfile(const data::Column& column, size_t enough);

  size_t filled = 0, distinct = 0;
  bool whole = true;                        ///< Whether all are whole numbers.
  double low = INFINITY, high = -INFINITY;  ///< Only of whole numbers.
};

/// Returns a number for each row, which all spellings of a name share. It is NaN if it is missing.
std::vector<double> CodesOf(const data::Column& column, const TableProto& conf);

bool IsNamedAsId(const std::string& name);
/// Returns whether one of the words of a column's name is among those.
bool HasWord(const std::string& name, std::initializer_list<std::string_view> words);

}  // namespace singa::init
