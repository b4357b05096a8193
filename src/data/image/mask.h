#pragma once

// Between the pixels of mask files and the numbers of classes.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "data/image/picture.h"
#include "io/formats/image.h"

namespace singa {
class MaskProto;
}

namespace singa::data {

/// A kind of pixel that a mask has. A grey or an indexed one has both a number and a colour.
struct MaskValue {
  static constexpr int32_t kNone = -1;

  int32_t number = kNone;
  int32_t colour = kNone;  ///< 0xRRGGBB
  int64_t pixels = 0;
  int64_t runs = 0;  ///< How many stretches of a row those pixels form.
};

/// Returns a mask as the functions here take it. Throws InputError.
io::Image DecodeMask(std::string_view bytes);

/// Throws InputError if it has too many to be a mask.
std::vector<MaskValue> ValuesInMask(const io::Image& mask);

/// Takes the values of each training mask, and writes the classes into a conf that has none. Throws
/// InputError.
void FitMaskConf(std::span<const std::vector<MaskValue>> masks, MaskProto& conf);

/// The class of each pixel, row by row.
struct ClassMap {
  static constexpr int16_t kIgnored = -1;

  io::ImageSize size;
  std::vector<int16_t> classes = {};
};

/// Fills `result`, of that size, with the values that are nearest to its pixels in a window of a
/// map. Those beyond the map get `outside`.
template <typename From, typename To>
void CutNearest(std::span<const From> map, const io::ImageSize& size, const Window& window,
                const io::ImageSize& result_size, To outside, std::span<To> result) {
  const auto nearest = [](double start, double length, int64_t count, int64_t limit) {
    std::vector<int64_t> places(count);
    for (int64_t i = 0; i < count; ++i) {
      const double place =
          start + (static_cast<double>(i) + 0.5) * length / static_cast<double>(count);
      places[i] =
          place < 0 || place >= static_cast<double>(limit) ? -1 : static_cast<int64_t>(place);
    }
    return places;
  };
  const std::vector<int64_t> columns =
      nearest(window.left, window.width, result_size.width, size.width);
  auto next = result.begin();
  for (const int64_t y : nearest(window.top, window.height, result_size.height, size.height)) {
    for (const int64_t x : columns)
      *next++ = y < 0 || x < 0 ? outside : static_cast<To>(map[y * size.width + x]);
  }
}

class MaskCoding {
 public:
  /// Throws FieldError within the layer.
  explicit MaskCoding(const MaskProto& conf);

  /// Returns ClassMap::kIgnored for a value to ignore. Throws InputError for an unknown one.
  int16_t ClassOf(const MaskValue& value) const;
  ClassMap Decode(const io::Image& mask) const;
  /// Returns a mask with the values of the training masks.
  io::Image Encode(const ClassMap& map) const;

 private:
  bool by_colour_;
  int32_t threshold_;
  std::vector<int32_t> codes_;  // Of each class.
  std::map<int32_t, int16_t> classes_;
  std::vector<std::string> names_;
};

}  // namespace singa::data
