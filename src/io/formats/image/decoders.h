#pragma once

// The parts of DecodeImage. Each throws InputError.

#include "io/formats/image.h"

namespace singa::io {

struct StoredImage {
  Image image;
  int orientation = 1;  ///< As in EXIF.
};

StoredImage DecodeJpeg(std::string_view bytes, int64_t least_side);
StoredImage DecodePng(std::string_view bytes);
StoredImage DecodeWebp(std::string_view bytes);
StoredImage DecodeTiff(std::string_view bytes);
StoredImage DecodeBmp(std::string_view bytes);
StoredImage DecodeGif(std::string_view bytes);

/// From 1 to 8, for EXIF data from its TIFF header on. 1 if it has none, or is damaged.
int OrientationIn(std::string_view tiff);

/// Throws beyond Image::kMaxPixels, and if a large image has more pixels for each byte of its file
/// than its format can pack. A decoder calls this before it takes any memory for them.
void RequirePlausibleSize(const ImageSize& size, std::string_view file, int64_t pixels_per_byte);

}  // namespace singa::io
