#pragma once

// JPEG and PNG files in any of their colour types.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace singa::io {

struct ImageSize {
  int64_t height = 0, width = 0;

  bool operator==(const ImageSize&) const = default;
};

/// Rows of pixels. Their channels are grey, or red, green and blue, and then perhaps alpha.
struct Image {
  static constexpr int64_t kMaxPixels = int64_t{1} << 28;

  Image() = default;
  /// Its values are 0. Throws InputError beyond kMaxPixels.
  Image(int64_t rows, int64_t columns, int64_t channel_count, bool has_reals = false);

  bool deep() const { return !reals.empty(); }
  bool grey() const { return channels < 3; }
  bool has_alpha() const { return channels % 2 == 0; }
  size_t size_in_bytes() const { return bytes.size() + reals.size() * sizeof(float); }

  int64_t height = 0, width = 0, channels = 0;
  std::vector<uint8_t> bytes;
  /// In place of the bytes, if the file has more than 8 bits for a value. White is still 255.
  std::vector<float> reals;

  ImageSize full;     ///< Before any scaling.
  int reduction = 1;  ///< By how much the JPEG decoder has divided that, rounding up.
};

/// Throws InputError beyond Image::kMaxPixels.
void RequireImageSize(int64_t rows, int64_t columns);

/// By its first bytes.
bool IsImage(std::string_view start);

/// Its bytes, not decoded. Throws InputError beyond kMaxImageFileBytes.
std::string ReadImageFile(const Path& path);

/// Upright by its EXIF orientation. A JPEG may come out
/// smaller, as long as its shorter side stays at `least_side`, unless that is 0. Throws InputError.
Image DecodeImage(std::string_view bytes, int64_t least_side = 0);

std::string EncodePng(const Image& image);

// The parts of that. Each gives the image as it is stored, and sets its EXIF orientation.
Image DecodeJpeg(std::string_view bytes, int64_t least_side, int& orientation);
Image DecodePng(std::string_view bytes, int& orientation);
/// From 1 to 8, for EXIF data from its TIFF header on. 1 if it has none, or is damaged.
int OrientationIn(std::string_view tiff);

}  // namespace singa::io
