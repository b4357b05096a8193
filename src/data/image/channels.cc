#include "data/image/channels.h"

#include <array>

#include "data/image/resample.h"

namespace singa::data {
namespace {

constexpr float kWhite = 255;

template <typename Value>
void Convert(const io::Image& from, const Value* old, int64_t channels, Value* values) {
  const int64_t step = from.grey() ? 0 : 1;
  const auto put = [&](float value) {
    if constexpr (std::is_same_v<Value, uint8_t>) {
      *values++ = ToByte(value);
    } else {
      *values++ = value;
    }
  };
  for (int64_t left = from.height * from.width; left > 0; --left, old += from.channels) {
    const float alpha = from.has_alpha() ? old[from.channels - 1] / kWhite : 1;
    std::array<float, 3> rgb{};
    for (int64_t c = 0; c < 3; ++c) rgb[c] = old[c * step] * alpha + kWhite * (1 - alpha);
    if (channels == 3) {
      std::ranges::for_each(rgb, put);
    } else {
      put(from.grey() ? rgb[0] : Luma(rgb[0], rgb[1], rgb[2]));
    }
  }
}

}  // namespace

io::Image WithChannels(io::Image image, int64_t channels) {
  if (image.channels == channels) return image;
  io::Image result(image.height, image.width, channels, image.deep());
  result.full = image.full;
  result.reduction = image.reduction;
  image.deep() ? Convert(image, image.reals.data(), channels, result.reals.data())
               : Convert(image, image.bytes.data(), channels, result.bytes.data());
  return result;
}

}  // namespace singa::data
