#pragma once

// Finding the broken pictures of a list before training starts.

#include <optional>
#include <string>
#include <vector>

#include "data/image/image_list.h"
#include "data/image/mask.h"

namespace singa::data {

/// What decoding a file has shown. It does not depend on any job.
struct ImageFacts {
  uint64_t hash = 0;  ///< Of its bytes.
  io::ImageSize size = {};
  bool deep = false, extra_band = false;
  bool colour = false, transparent = false;  ///< These and the next are as in ChannelUse.
  std::optional<int> only_grey = {};
  std::vector<MaskValue> values = {};  ///< If it is a mask.
  uint64_t pixel_hash = 0;  ///< Of a picture, however it is stored. For a JPEG, it is `hash`.
};

struct CheckedImage {
  ImageFacts picture, mask;
  std::string fault;  ///< Empty unless it cannot be used. It starts with the file.
};

/// Decodes the pictures and masks that it does not remember from an earlier check. It tells the
/// DataObserver of a large check, and ends as ScopedStop describes.
std::vector<CheckedImage> CheckImages(const ImageList& list, int threads);

}  // namespace singa::data
