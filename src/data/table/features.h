#pragma once

// Fitting the features of a table's columns on its training rows.

#include <span>
#include <string>
#include <vector>

#include "data/table/typed_table.h"

namespace singa::data {

/// Returns the mean, the deviation and the range of the values of the `trained` rows.
ColumnProto FitNumbers(const Column& column, const std::vector<bool>& trained);

/// Adds the features of those parsed columns to the input's table_conf. Throws InputError.
void FitFeatures(TypedTable& table, std::span<const std::string> names,
                 const std::vector<bool>& trained, LayerProto& input);

/// Returns whether all the names are codes such as "DE" and "EMEA", among which "NA" may be one.
bool AreLetterCodes(std::span<const CountedName> names);

/// Returns that part of a time. A weekday is from 0 for Monday.
double PartOfTime(double time, ColumnProto::DatePart part);

/// Says what a column's features are, as in "numbers, 2.5 +- 1".
std::string DescribeFeatures(std::span<const ColumnProto* const> features);

}  // namespace singa::data
