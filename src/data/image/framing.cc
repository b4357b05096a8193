#include "data/image/framing.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/image/channels.h"
#include "data/image/resample.h"
#include "singa/job.pb.h"

namespace singa::data {

Framing::Framing(const LayerProto& input, const Shape& shape)
    : shape_(shape),
      resize_(input.image_conf().resize()),
      cubic_(input.image_conf().interpolation() == ImageProto::kBicubic),
      names_filter_(input.image_conf().has_interpolation()),
      stretches_(input.image_conf().stretch()),
      floors_margin_(input.image_conf().floor_margin()) {
  RequireField(Suits(shape), "store_conf.shape",
               "images are [channels, height, width] with 1 or 3 channels, and not {}", shape);
  RequireField(resize_ == 0 || resize_ >= std::max(shape[1], shape[2]), "image_conf.resize",
               "images that are scaled to {} are too small to cut {} from", resize_, shape);
}

io::ImageSize Framing::SizeFor(const io::ImageSize& full) const {
  const int64_t rows = resize_ > 0 ? resize_ : shape_[1];
  const int64_t columns = resize_ > 0 ? resize_ : shape_[2];
  if (stretches_) return {rows, columns};
  if (rows * full.width >= columns * full.height) return {rows, rows * full.width / full.height};
  return {columns * full.height / full.width, columns};
}

Canvas Framing::CanvasOf(const io::ImageSize& full) const {
  const auto [rows, columns] = SizeFor(full);
  const auto margin = [&](int64_t size, int64_t kept) {
    const double half = static_cast<double>(size - kept) / 2;
    return floors_margin_ ? std::floor(half) : std::nearbyint(half);
  };
  return {rows,
          columns,
          {margin(rows, shape_[1]), margin(columns, shape_[2]), static_cast<double>(shape_[1]),
           static_cast<double>(shape_[2])}};
}

Window Framing::InImage(const io::Image& image, const Window& window) const {
  const auto [rows, columns] = SizeFor(image.full);
  // The last pixels of a reduced JPEG reach beyond the edge of the picture.
  const auto scale = [&](int64_t full, int64_t held, int64_t canvas) {
    const double extent = image.reduction > 1 ? static_cast<double>(full) / image.reduction
                                              : static_cast<double>(held);
    return extent / static_cast<double>(canvas);
  };
  const double down = scale(image.full.height, image.height, rows);
  const double across = scale(image.full.width, image.width, columns);
  return {window.top * down, window.left * across, window.height * down, window.width * across};
}

io::Image Framing::Decode(std::string_view bytes) const {
  // The decoder's own scaling is coarse, so it stops well short. A net that comes with a filter has
  // been trained without it, and is the more sensitive.
  const int64_t margin = names_filter_ ? 5 : 2;
  io::Image image = WithChannels(
      io::DecodeImage(bytes, margin * std::max({resize_, shape_[1], shape_[2]})), shape_[0]);
  const auto [rows, columns] = SizeFor(image.full);
  if (rows * columns >= image.height * image.width) return image;
  const Window whole{0, 0, static_cast<double>(rows), static_cast<double>(columns)};
  return ResampleImage(image, {InImage(image, whole), rows, columns, cubic_});
}

Picture Framing::Cut(const io::Image& image, const Window& window) const {
  return Resample(image, {InImage(image, window), shape_[1], shape_[2], cubic_});
}

}  // namespace singa::data
