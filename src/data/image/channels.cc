#include "data/image/channels.h"

#include <array>
#include <cmath>

#include "core/check.h"
#include "data/image/resample.h"

namespace singa::data {
namespace {

constexpr float kOpaque = io::Image::kWhite;

template <typename Value>
void Convert(const io::Image& from, const Value* old, int64_t channels, float background,
             Value* values) {
  const int64_t step = from.grey() ? 0 : 1;
  const bool keeps_alpha = channels % 2 == 0;
  const auto put = [&](float value) {
    if constexpr (std::is_same_v<Value, uint8_t>) {
      *values++ = ToByte(value);
    } else {
      *values++ = value;
    }
  };
  for (int64_t left = from.height * from.width; left > 0; --left, old += from.channels) {
    const float last = from.channels % 2 == 0 ? old[from.channels - 1] : kOpaque;
    // Where nothing is visible, a file may hold any colour.
    float share = keeps_alpha ? static_cast<float>(last > 0) : last / kOpaque;
    if (!from.has_alpha()) share = 1;
    std::array<float, 3> rgb{};
    for (int64_t c = 0; c < 3; ++c) rgb[c] = old[c * step] * share + background * (1 - share);
    if (channels >= 3) {
      std::ranges::for_each(rgb, put);
    } else {
      put(from.grey() ? rgb[0] : Luma(rgb[0], rgb[1], rgb[2]));
    }
    if (keeps_alpha) put(last);
  }
}

}  // namespace

ChannelUse::ChannelUse(const io::Image& image) {
  const int64_t end = image.height * image.width * image.channels;
  const auto alpha = [&](int64_t at) {
    return image.has_alpha() ? image.value(at + image.channels - 1) : kOpaque;
  };
  for (int64_t at = 0; !image.grey() && !colour && at < end; at += image.channels) {
    colour = alpha(at) > 0 &&
             (image.value(at) != image.value(at + 1) || image.value(at) != image.value(at + 2));
  }
  if (!image.has_alpha()) return;
  float darkest = INFINITY;
  float lightest = -INFINITY;
  bool alpha_varies = false;
  for (int64_t at = 0; at < end; at += image.channels) {
    transparent = transparent || alpha(at) < kOpaque;
    alpha_varies = alpha_varies || alpha(at) != alpha(0);
    if (alpha(at) == 0) continue;
    darkest = std::min(darkest, image.value(at));
    lightest = std::max(lightest, image.value(at));
  }
  if (alpha_varies && !colour && darkest == lightest) only_grey = ToByte(darkest);
}

void RequireVisible(std::optional<int> only_grey, int64_t channels, int background) {
  Require(only_grey != background || channels % 2 == 0,
          "all that it shows is in its transparency, and would vanish on the background; give the "
          "net an alpha channel, or set image_conf.background to another grey than {}",
          background);
}

io::Image WithChannels(io::Image image, int64_t channels, int background) {
  if (image.channels == channels && !image.has_alpha()) return image;
  if (image.has_alpha()) RequireVisible(ChannelUse(image).only_grey, channels, background);
  io::Image result(image.height, image.width, channels, image.deep());
  result.full = image.full;
  result.reduction = image.reduction;
  const auto grey = static_cast<float>(background);
  image.deep() ? Convert(image, image.reals.data(), channels, grey, result.reals.data())
               : Convert(image, image.bytes.data(), channels, grey, result.bytes.data());
  return result;
}

}  // namespace singa::data
