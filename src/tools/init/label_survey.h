#pragma once

// Telling the numbers of classes from other whole numbers among labels.

#include <span>
#include <vector>

#include "data/dataset.h"
#include "data/image/mask.h"

namespace singa::init {

/// For a data set with one whole number for each sample. Returns whether those are quantities
/// instead of classes, and throws InputError if they could be either.
bool AreCounts(const data::Dataset& dataset);

/// Returns whether the masks give each object a value of its own, instead of each class.
bool NumberObjects(std::span<const std::vector<data::MaskValue>> masks, bool by_colour);

}  // namespace singa::init
