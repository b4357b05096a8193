#pragma once

#include "data/dataset.h"
#include "data/image/image_list.h"

namespace singa::data {

/// Returns the classes, lists of classes or numbers that are written for the pictures, or no
/// labels if none has any. Throws InputError.
Labels LabelsOfImages(const ImageList& list, const LayerProto& input);

}  // namespace singa::data
