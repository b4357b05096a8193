#pragma once

// Telling the numbers of classes from other whole numbers among labels.

#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/image/mask.h"

namespace singa::init {

/// For a data set with one whole number for each sample. Returns whether those are quantities
/// instead of classes, and throws InputError if they could be either.
bool AreCounts(const data::Dataset& dataset);

/// Returns the labels' different values as names, if they are codes such as -1 and 1, or 10, 20 and
/// 30, and not the classes' own numbers from 0. `asked` says that they are classes.
std::vector<std::string> NamesOfCodes(const data::Labels& labels, bool asked);

/// Returns whether the masks give each object a value of its own, instead of each class.
bool NumberObjects(std::span<const std::vector<data::MaskValue>> masks, bool by_colour);

}  // namespace singa::init
