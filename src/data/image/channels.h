#pragma once

#include "io/formats/image.h"

namespace singa::data {

/// Returns the image in grey or in colour, for 1 or 3 channels, with white behind what is
/// transparent.
io::Image WithChannels(io::Image image, int64_t channels);

}  // namespace singa::data
