#pragma once

#include <optional>

#include "io/formats/image.h"

namespace singa::data {

/// What an image needs of a net's channels.
struct ChannelUse {
  bool colour = false;
  bool transparent = false;  ///< Whether any pixel is less than opaque.
  /// If it has transparency and all that is visible is one grey: that level, on which it vanishes.
  std::optional<int> only_grey = {};

  explicit ChannelUse(const io::Image& image);
};

/// Throws InputError if nothing would be left of an image with that `only_grey`.
void RequireVisible(std::optional<int> only_grey, int64_t channels, int background);

/// Returns the image in grey for 1 or 2 channels, and in colour for 3 or 4. With an even number,
/// the last is alpha. Otherwise the background shows through what is transparent. Throws InputError
/// if that hides all of it.
io::Image WithChannels(io::Image image, int64_t channels, int background);

}  // namespace singa::data
