#include "io/formats/image.h"

#include <algorithm>
#include <optional>

#include "core/check.h"
#include "core/text.h"
#include "io/formats/image/decoders.h"
#include "io/memory_budget.h"

namespace singa::io {
namespace {

using namespace std::string_view_literals;

enum class ImageFormat : uint8_t { kJpeg, kPng, kWebp, kTiff, kBmp, kGif };

std::optional<ImageFormat> ImageFormatOf(std::string_view start) {
  const auto has = [&](size_t at, std::string_view mark) {
    return start.substr(std::min(at, start.size())).starts_with(mark);
  };
  if (has(0, "\xFF\xD8\xFF")) return ImageFormat::kJpeg;
  if (has(0, "\x89PNG\r\n\x1A\n")) return ImageFormat::kPng;
  if (has(0, "RIFF") && has(8, "WEBP")) return ImageFormat::kWebp;
  if (has(0, "II*\0"sv) || has(0, "MM\0*"sv) || has(0, "II+\0"sv) || has(0, "MM\0+"sv))
    return ImageFormat::kTiff;
  if (has(0, "BM") && has(15, "\0"sv)) return ImageFormat::kBmp;  // A table may start with "BMI".
  if (has(0, "GIF87a") || has(0, "GIF89a")) return ImageFormat::kGif;
  return std::nullopt;
}

StoredImage DecodeStored(std::string_view bytes, int64_t least_side) {
  Require(!bytes.empty(), "the file is empty");
  const std::optional<ImageFormat> format = ImageFormatOf(bytes);
  if (!format) Fail("this is no JPEG, PNG, WebP, TIFF, BMP or GIF; convert it to one");
  switch (*format) {
    case ImageFormat::kJpeg:
      return DecodeJpeg(bytes, least_side);
    case ImageFormat::kPng:
      return DecodePng(bytes);
    case ImageFormat::kWebp:
      return DecodeWebp(bytes);
    case ImageFormat::kTiff:
      return DecodeTiff(bytes);
    case ImageFormat::kBmp:
      return DecodeBmp(bytes);
    default:
      return DecodeGif(bytes);
  }
}

/// Orientations 2 to 4 mirror or turn the image, and 5 to 8 also exchange its axes.
template <typename Value>
void TurnUpright(const Image& stored, int orientation, std::vector<Value>& values) {
  const bool transposed = orientation > 4;
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  std::vector<Value> upright(values.size());
  Value* next = upright.data();
  for (int64_t y = 0; y < (transposed ? stored.width : stored.height); ++y) {
    for (int64_t x = 0; x < (transposed ? stored.height : stored.width); ++x) {
      int64_t row = transposed ? x : y;
      int64_t column = transposed ? y : x;
      if (from_bottom) row = stored.height - 1 - row;
      if (from_right) column = stored.width - 1 - column;
      for (int64_t c = 0; c < stored.channels; ++c)
        *next++ = values[stored.channels * (row * stored.width + column) + c];
    }
  }
  values = std::move(upright);
}

Image WithoutPalette(const Image& indexed) {
  const bool opaque = std::ranges::all_of(
      indexed.palette, [](const Image::Rgba& colour) { return colour[3] == UINT8_MAX; });
  Image image(indexed.height, indexed.width, opaque ? 3 : 4);
  uint8_t* next = image.bytes.data();
  for (const uint8_t index : indexed.bytes)
    next = std::copy_n(indexed.palette[index].data(), image.channels, next);
  return image;
}

void RequirePixelCount(int64_t rows, int64_t columns) {
  Require(rows > 0 && columns > 0, "it has no pixels");
  Require(rows <= Image::kMaxPixels / columns, "it has {} by {} pixels, and the most in all is {}",
          columns, rows, Image::kMaxPixels);
}

}  // namespace

void RequirePlausibleSize(const ImageSize& size, std::string_view file, int64_t pixels_per_byte) {
  constexpr int64_t kHarmless = int64_t{1} << 24;
  RequirePixelCount(size.height, size.width);
  Require(size.height * size.width <= std::max(kHarmless, std::ssize(file) * pixels_per_byte),
          "this file is damaged: it has only {} bytes, and claims {} by {} pixels", file.size(),
          size.width, size.height);
}

Image::Image(int64_t rows, int64_t columns, int64_t channel_count, bool has_reals)
    : height(rows), width(columns), channels(channel_count), full{rows, columns} {
  constexpr size_t kTooFewToAskFor = size_t{64} << 20;
  RequirePixelCount(rows, columns);
  const int64_t count = rows * columns * channels;
  const size_t size = count * (has_reals ? sizeof(float) : 1);
  Require(size < kTooFewToAskFor || size <= MemoryLeft(),
          "its {} by {} pixels take {}, and less memory than that is left", columns, rows,
          FormatBytes(size));
  has_reals ? reals.resize(count) : bytes.resize(count);
}

bool IsImage(std::string_view start) { return ImageFormatOf(start).has_value(); }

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

Image DecodeImage(std::string_view bytes, const DecodeOptions& options) {
  auto [image, orientation] = DecodeStored(bytes, options.least_side);
  if (orientation > 1) {
    image.deep() ? TurnUpright(image, orientation, image.reals)
                 : TurnUpright(image, orientation, image.bytes);
  }
  if (orientation > 4) {
    std::swap(image.height, image.width);
    std::swap(image.full.height, image.full.width);
  }
  if (!image.palette.empty() && !options.keeps_palette) return WithoutPalette(image);
  return std::move(image);
}

}  // namespace singa::io
