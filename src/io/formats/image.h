#pragma once

// JPEG and PNG files in any of their colour types.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace singa::io {

/// Rows of red, green and blue bytes.
struct Image {
  static constexpr int64_t kMaxPixels = int64_t{1} << 28;

  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> rgb = {};

  /// Throws InputError beyond kMaxPixels.
  void Allocate(int64_t rows, int64_t columns);
};

/// By its first bytes.
bool IsImage(std::string_view start);

/// Its bytes, not decoded. Throws InputError beyond kMaxImageFileBytes.
std::string ReadImageFile(const Path& path);

/// Upright by its EXIF orientation, and with white behind what is transparent. A JPEG may come out
/// smaller, as long as its shorter side stays at `least_side`, unless that is 0. Throws InputError.
Image DecodeImage(std::string_view bytes, int64_t least_side = 0);

std::string EncodePng(const Image& image);

// The parts of that. Each gives the image as it is stored, and sets its EXIF orientation.
Image DecodeJpeg(std::string_view bytes, int64_t least_side, int& orientation);
Image DecodePng(std::string_view bytes, int& orientation);
/// From 1 to 8, for EXIF data from its TIFF header on. 1 if it has none, or is damaged.
int OrientationIn(std::string_view tiff);

}  // namespace singa::io
