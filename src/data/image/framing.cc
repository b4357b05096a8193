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
      tile_scale_(input.mask_conf().tile_scale()),
      background_(input.image_conf().background()),
      cubic_(input.image_conf().interpolation() == ImageProto::kBicubic),
      names_filter_(input.image_conf().has_interpolation()),
      stretches_(input.image_conf().stretch()),
      pads_(input.image_conf().pad() || input.has_mask_conf()),
      floors_margin_(input.image_conf().floor_margin()),
      zooms_(input.augment_conf().has_min_crop_area()) {
  RequireField(Takes(shape), "store_conf.shape",
               "images are [channels, height, width] with 1 to 4 channels, and not {}", shape);
  RequireField(resize_ == 0 || resize_ >= std::max(shape[1], shape[2]), "image_conf.resize",
               "images that are scaled to {} are too small to cut {} from", resize_, shape);
  RequireField(!input.has_mask_conf() || (resize_ == 0 && !(tiles() && stretches_)), "image_conf",
               "with masks, every pixel counts, so no resize cuts out a centre, and tiles are not "
               "stretched");
}

io::ImageSize Framing::SizeFor(const io::ImageSize& full) const {
  const auto scaled = [](int64_t side, double scale) {
    return std::max<int64_t>(1, std::llround(static_cast<double>(side) * scale));
  };
  if (tiles()) return {scaled(full.height, tile_scale_), scaled(full.width, tile_scale_)};
  const int64_t rows = resize_ > 0 ? resize_ : shape_[1];
  const int64_t columns = resize_ > 0 ? resize_ : shape_[2];
  if (stretches_) return {rows, columns};
  if ((rows * full.width >= columns * full.height) != pads_)
    return {rows, std::max<int64_t>(1, rows * full.width / full.height)};
  return {std::max<int64_t>(1, columns * full.height / full.width), columns};
}

Window Framing::PlaceOf(const io::ImageSize& full) const {
  const auto [rows, columns] = SizeFor(full);
  const auto margin = [](int64_t size, int64_t kept) {
    return std::floor(static_cast<double>(std::max<int64_t>(0, kept - size)) / 2);
  };
  return {margin(rows, shape_[1]), margin(columns, shape_[2]), static_cast<double>(rows),
          static_cast<double>(columns)};
}

Canvas Framing::CanvasOf(const io::ImageSize& full) const {
  const io::ImageSize size = SizeFor(full);
  const int64_t rows = std::max(size.height, shape_[1]);
  const int64_t columns = std::max(size.width, shape_[2]);
  const auto margin = [&](int64_t side, int64_t kept) {
    const double half = static_cast<double>(side - kept) / 2;
    return floors_margin_ ? std::floor(half) : std::nearbyint(half);
  };
  return {rows,
          columns,
          {margin(rows, shape_[1]), margin(columns, shape_[2]), static_cast<double>(shape_[1]),
           static_cast<double>(shape_[2])}};
}

Window Framing::InCopy(const io::ImageSize& full, double height, double width,
                       const Window& window) const {
  const Window place = PlaceOf(full);
  const double down = height / place.height;
  const double across = width / place.width;
  return {(window.top - place.top) * down, (window.left - place.left) * across,
          window.height * down, window.width * across};
}

Window Framing::InImage(const io::Image& image, const Window& window) const {
  // The last pixels of a reduced JPEG reach beyond the edge of the picture.
  const auto side = [&](int64_t full, int64_t held) {
    return image.reduction > 1 ? static_cast<double>(full) / image.reduction
                               : static_cast<double>(held);
  };
  return InCopy(image.full, side(image.full.height, image.height),
                side(image.full.width, image.width), window);
}

io::Image Framing::Decode(std::string_view bytes) const {
  // The decoder's own scaling is coarse, so it stops well short. A net that comes with a filter has
  // been trained without it, and is the more sensitive.
  const int64_t margin = tiles() ? 0 : (names_filter_ ? 5 : 2);
  io::Image image =
      WithChannels(io::DecodeImage(bytes, {margin * std::max({resize_, shape_[1], shape_[2]})}),
                   shape_[0], background_);
  const auto [rows, columns] = SizeFor(image.full);
  // A random crop is enlarged, so it can use more detail, and scaling once is faster than twice.
  if ((zooms_ ? 4 : 1) * rows * columns >= image.height * image.width) return image;
  return ResampleImage(image, {InImage(image, PlaceOf(image.full)), rows, columns, cubic_});
}

Picture Framing::Cut(const io::Image& image, const Window& window) const {
  return Resample(image, {InImage(image, window), shape_[1], shape_[2], cubic_});
}

ClassMap Framing::Shrink(ClassMap mask) const {
  const auto [height, width] = mask.size;
  ClassMap smaller{SizeFor(mask.size)};
  if (smaller.size.height * smaller.size.width >= height * width) return mask;
  smaller.classes.resize(smaller.size.height * smaller.size.width);
  CutNearest<int16_t, int16_t>(mask.classes, mask.size,
                               {0, 0, static_cast<double>(height), static_cast<double>(width)},
                               smaller.size, ClassMap::kIgnored, smaller.classes);
  return smaller;
}

void Framing::Cut(const ClassMap& mask, const io::ImageSize& full, const Window& window,
                  std::span<float> labels) const {
  CutNearest<int16_t, float>(mask.classes, mask.size,
                             InCopy(full, static_cast<double>(mask.size.height),
                                    static_cast<double>(mask.size.width), window),
                             {shape_[1], shape_[2]}, ClassMap::kIgnored, labels);
}

}  // namespace singa::data
