#pragma once

#include <optional>
#include <string_view>

#include "data/image/mask.h"
#include "data/image/picture.h"
#include "io/formats/image.h"

namespace singa {
class LayerProto;
}

namespace singa::data {

/// How an image of any size becomes a sample. Training, testing and prediction all go through it.
/// The image is scaled and put on a canvas, from which windows are cut.
class Framing {
 public:
  /// Of an input whose samples are `shape`. Throws InputError unless Takes that.
  Framing(const LayerProto& input, const Shape& shape);

  /// Returns whether image files can be made such samples.
  static bool Takes(const Shape& shape) { return shape.rank() == 3 && shape[0] <= 4; }
  /// Returns whether the shape alone shows that samples are images: it is grey or colour.
  static bool Suits(const Shape& shape) { return Takes(shape) && shape[0] % 2 == 1; }

  /// Whether a canvas gives several samples, and not only its centre.
  bool tiles() const { return tile_scale_ > 0; }
  /// Returns the canvas of an image of that size, without its functions.
  Canvas CanvasOf(const io::ImageSize& full) const;
  /// Returns the part of that canvas which the image covers.
  Window PlaceOf(const io::ImageSize& full) const;

  /// Decodes an image to the sample's channels, and scales it down if it is larger than its place.
  /// Throws InputError.
  io::Image Decode(std::string_view bytes) const;
  /// These two take what that has made. They return a window of its canvas, and the centre.
  Picture Cut(const io::Image& image, const Window& window) const;
  Picture Frame(const io::Image& image) const { return Cut(image, CanvasOf(image.full).centre); }

  /// The same two steps for the image's mask. Pixels beyond it are ignored.
  ClassMap Shrink(ClassMap mask) const;
  void Cut(const ClassMap& mask, const io::ImageSize& full, const Window& window,
           std::span<float> labels) const;

 private:
  io::ImageSize SizeFor(const io::ImageSize& full) const;
  /// Returns where a window of the canvas lies in a copy of the image that has those sides.
  Window InCopy(const io::ImageSize& full, double height, double width, const Window& window) const;
  Window InImage(const io::Image& image, const Window& window) const;

  Shape shape_;
  int64_t resize_;
  double tile_scale_;
  int background_;
  bool cubic_, names_filter_, stretches_, pads_, floors_margin_, zooms_;
};

}  // namespace singa::data
