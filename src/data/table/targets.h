#pragma once

// The labels of a table's rows. Its targets must have been parsed. Every failure is an InputError.

#include <vector>

#include "data/dataset.h"
#include "data/table/typed_table.h"

namespace singa::data {

/// Takes out the rows that lack a target, and says so in `notices`.
void DropUnlabelledRows(TypedTable& table, const TableProto& conf,
                        std::vector<std::string>& notices);

/// Returns the classes or the tags of the rows, or no values if the targets are real.
Labels ClassifyRows(TypedTable& table, const LayerProto& input);

/// Gives `info` the real targets, by the target_scale of `conf`, which it fits if that is empty.
void ScaleTargets(TypedTable& table, const std::vector<bool>& trained, TableProto& conf,
                  Dataset::Info& info);

}  // namespace singa::data
