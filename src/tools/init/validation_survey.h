#pragma once

// Which samples a new job validates on. Every failure is an InputError.

#include <memory>

#include "data/catalog.h"
#include "tools/init/survey.h"

namespace singa::init {

/// Gives the first input a validation_fraction, unless another input validates. Returns what is
/// left to train on.
std::shared_ptr<const data::Dataset> HoldOut(const std::shared_ptr<const data::Dataset>& dataset,
                                             bool pretrained, Survey& survey);

/// A split by time that init has chosen itself must leave something to learn and to score.
void RequireClassesOnBothSides(const data::Dataset& whole, const data::Dataset& trained,
                               const std::string& time);

/// A forecast's windows overlap, so some are on neither side of its split.
void DescribeGap(const data::Dataset& whole, Survey& survey);

/// Adds a finding for validation or test data that the earlier model has been trained on.
void NoteRepeatedSamples(DataCatalog& catalog, Survey& survey);

}  // namespace singa::init
