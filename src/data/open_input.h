#pragma once

// From an input layer's fields to its data set. Nothing is kept; DataCatalog does that.

#include <memory>
#include <string_view>

#include "data/dataset.h"

namespace singa {

class StoreProto;

/// Throws a FieldError for `field` unless `path` names something that exists.
void RequireFile(std::string_view field, const io::Path& path);

/// The whole data set of any input but a kTextInput. What images and tables leave to their data is
/// written into `input`. Throws InputError.
std::shared_ptr<data::Dataset> OpenInput(LayerProto& input);

/// For a format's `open`. Returns the data set, whose shape it writes into an input that has none.
std::shared_ptr<data::Dataset> WithShapeWritten(std::shared_ptr<data::Dataset> dataset,
                                                LayerProto& input);
/// The label_hint of a format that holds arrays.
std::string HintAtLabelFile(const LayerProto& input);

/// The shape of the samples that an input layer puts out: as written, or else from `dataset`, which
/// may be null if it is written. Throws FieldError if the two disagree.
Shape SampleShape(const LayerProto& input, const data::Dataset* dataset);

}  // namespace singa
