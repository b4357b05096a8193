#include "io/formats/image.h"

#include <algorithm>

#include "core/check.h"
#include "io/limits.h"

namespace singa::io {
namespace {

constexpr std::string_view kJpegStart = "\xFF\xD8\xFF";
constexpr std::string_view kPngStart = "\x89PNG\r\n\x1A\n";

/// Orientations 2 to 4 mirror or turn the image, and 5 to 8 also exchange its axes.
Image Upright(Image stored, int orientation) {
  if (orientation == 1) return stored;
  const bool transposed = orientation > 4;
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image(transposed ? stored.width : stored.height, transposed ? stored.height : stored.width,
              stored.channels, stored.deep());
  image.full = transposed ? ImageSize{stored.full.width, stored.full.height} : stored.full;
  image.reduction = stored.reduction;
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      int64_t row = transposed ? x : y;
      int64_t column = transposed ? y : x;
      if (from_bottom) row = stored.height - 1 - row;
      if (from_right) column = stored.width - 1 - column;
      const int64_t from = image.channels * (row * stored.width + column);
      const int64_t to = image.channels * (y * image.width + x);
      if (image.deep()) {
        std::copy_n(&stored.reals[from], image.channels, &image.reals[to]);
      } else {
        std::copy_n(&stored.bytes[from], image.channels, &image.bytes[to]);
      }
    }
  }
  return image;
}

}  // namespace

void RequireImageSize(int64_t rows, int64_t columns) {
  Require(rows > 0 && columns > 0, "it has no pixels");
  Require(rows <= Image::kMaxPixels / columns, "it has {} by {} pixels, and the most in all is {}",
          columns, rows, Image::kMaxPixels);
}

Image::Image(int64_t rows, int64_t columns, int64_t channel_count, bool has_reals)
    : height(rows), width(columns), channels(channel_count), full{rows, columns} {
  RequireImageSize(rows, columns);
  const int64_t count = rows * columns * channels;
  has_reals ? reals.resize(count) : bytes.resize(count);
}

std::string ReadImageFile(const Path& path) { return InputFile(path).ReadAll(kMaxImageFileBytes); }

bool IsImage(std::string_view start) {
  return start.starts_with(kJpegStart) || start.starts_with(kPngStart);
}

int OrientationIn(std::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr size_t kEntryBytes = 12;
  const bool big_endian = tiff.starts_with("MM");
  const auto number = [&](size_t at, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; at + bytes <= tiff.size() && i < bytes; ++i)
      value = value << 8 | static_cast<uint8_t>(tiff[at + (big_endian ? i : bytes - 1 - i)]);
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const uint32_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8)
      return static_cast<int>(value);
  }
  return 1;
}

Image DecodeImage(std::string_view bytes, int64_t least_side) {
  Require(
      IsImage(bytes), "{}",
      bytes.empty() ? "the file is empty" : "this is neither a JPEG nor a PNG; convert it to one");
  int orientation = 1;
  Image image = bytes.starts_with(kPngStart) ? DecodePng(bytes, orientation)
                                             : DecodeJpeg(bytes, least_side, orientation);
  return Upright(std::move(image), orientation);
}

}  // namespace singa::io
