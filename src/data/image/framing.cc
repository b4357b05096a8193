#include "data/image/framing.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "singa/job.pb.h"

namespace singa::data {

Framing::Framing(const LayerProto& input, const Shape& shape)
    : shape_(shape),
      resize_(input.image_conf().resize()),
      cubic_(input.image_conf().interpolation() == ImageProto::kBicubic),
      stretches_(input.image_conf().stretch()),
      floors_margin_(input.image_conf().floor_margin()) {
  RequireField(Suits(shape), "store_conf.shape",
               "images are [channels, height, width] with 1 or 3 channels, and not {}", shape);
  RequireField(resize_ == 0 || resize_ >= std::max(shape[1], shape[2]), "image_conf.resize",
               "images that are scaled to {} are too small to cut {} from", resize_, shape);
}

std::pair<int64_t, int64_t> Framing::SizeFor(const io::Image& image) const {
  const int64_t rows = resize_ > 0 ? resize_ : shape_[1];
  const int64_t columns = resize_ > 0 ? resize_ : shape_[2];
  if (stretches_) return {rows, columns};
  if (rows * image.width >= columns * image.height)
    return {rows, rows * image.width / image.height};
  return {columns * image.height / image.width, columns};
}

io::Image Framing::Decode(std::string_view bytes) const {
  // The decoder's own scaling is coarse, so it stops well short.
  io::Image image = io::DecodeImage(bytes, 2 * std::max({resize_, shape_[1], shape_[2]}));
  const auto [rows, columns] = SizeFor(image);
  if (rows >= image.height || columns > image.width) return image;
  const Window whole{0, 0, static_cast<double>(image.height), static_cast<double>(image.width)};
  std::vector<std::byte> planes(3 * rows * columns);
  Picture::Of(image, 3).Resample(whole, rows, columns, cubic_).Store(DType::kUInt8, planes);
  io::Image smaller;
  smaller.Allocate(rows, columns);
  for (size_t i = 0; i < planes.size(); ++i)
    smaller.rgb[i] = std::to_integer<uint8_t>(planes[i % 3 * rows * columns + i / 3]);
  return smaller;
}

Canvas Framing::CanvasOf(const io::Image& image) const {
  const auto [rows, columns] = SizeFor(image);
  const double down = static_cast<double>(image.height) / static_cast<double>(rows);
  const double across = static_cast<double>(image.width) / static_cast<double>(columns);
  const auto margin = [&](int64_t size, int64_t kept) {
    const double half = static_cast<double>(size - kept) / 2;
    return floors_margin_ ? std::floor(half) : std::nearbyint(half);
  };
  return {Picture::Of(image, shape_[0]),
          {margin(rows, shape_[1]) * down, margin(columns, shape_[2]) * across,
           static_cast<double>(shape_[1]) * down, static_cast<double>(shape_[2]) * across},
          cubic_};
}

void Framing::Frame(const io::Image& image, std::span<std::byte> sample) const {
  const Canvas canvas = CanvasOf(image);
  canvas.picture.Resample(canvas.centre, shape_[1], shape_[2], cubic_).Store(DType::kUInt8, sample);
}

}  // namespace singa::data
