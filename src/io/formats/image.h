#pragma once

// JPEG, PNG, WebP, TIFF, BMP and GIF files, with the channels and the depth that they have.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace singa::io {

struct ImageSize {
  int64_t height = 0, width = 0;

  bool operator==(const ImageSize&) const = default;
};

/// Rows of pixels. Their channels are grey, or red, green and blue, and then perhaps alpha.
struct Image {
  static constexpr int64_t kMaxPixels = int64_t{1} << 28;
  static constexpr float kWhite = 255;
  /// What a step of a 16-bit value is among the reals.
  static constexpr float kWideStep = 1.0F / 257;
  using Rgba = std::array<uint8_t, 4>;

  Image() = default;
  /// Its values are 0. Throws InputError beyond kMaxPixels, or the memory that is left.
  Image(int64_t rows, int64_t columns, int64_t channel_count, bool has_reals = false);

  bool deep() const { return !reals.empty(); }
  bool grey() const { return channels < 3; }
  bool has_alpha() const { return channels % 2 == 0 && !extra_band; }
  size_t size_in_bytes() const { return bytes.size() + reals.size() * sizeof(float); }
  float value(int64_t index) const {
    return deep() ? reals[index] : static_cast<float>(bytes[index]);
  }

  int64_t height = 0, width = 0, channels = 0;
  std::vector<uint8_t> bytes;
  /// In place of the bytes, if the file has more than 8 bits for a value. White is still kWhite.
  std::vector<float> reals;
  float step = 1;  ///< What a difference of 1 in the file is here.
  /// Whether the channel after the colours is a measurement, such as infrared, and not alpha.
  bool extra_band = false;
  /// Unless it is empty, it has 256 colours, and the bytes are their indices.
  std::vector<Rgba> palette;

  ImageSize full;     ///< Before any scaling.
  int reduction = 1;  ///< By how much the JPEG decoder has divided that, rounding up.
};

struct DecodeOptions {
  /// Unless it is 0, a JPEG may come out smaller, as long as its shorter side stays at this.
  int64_t least_side = 0;
  bool keeps_palette = false;
};

/// Returns whether a file that starts so is in a format that DecodeImage reads.
bool IsImage(std::string_view start);

/// Returns the image upright, and of an animation the first frame. Throws InputError.
Image DecodeImage(std::string_view bytes, const DecodeOptions& options = {});

/// The reals of a deep image become 16-bit values.
std::string EncodePng(const Image& image);

}  // namespace singa::io
