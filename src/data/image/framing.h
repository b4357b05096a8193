#pragma once

#include <string_view>

#include "data/image/picture.h"
#include "io/formats/image.h"

namespace singa {
class LayerProto;
}

namespace singa::data {

/// How an image of any size becomes a sample. Training, testing and prediction all go through it.
class Framing {
 public:
  /// Of an input whose samples are `shape`. Throws InputError unless that is of an image.
  Framing(const LayerProto& input, const Shape& shape);

  static bool Suits(const Shape& shape) {
    return shape.rank() == 3 && (shape[0] == 1 || shape[0] == 3);
  }

  /// Returns the size that an image is scaled to and the sample's place in it, without a `cut`.
  Canvas CanvasOf(const io::ImageSize& full) const;

  /// Decodes an image to the sample's channels, and scales it down if it is larger than its canvas.
  /// Throws InputError.
  io::Image Decode(std::string_view bytes) const;
  /// These two take what that has made. They return a window of its canvas, and the centre.
  Picture Cut(const io::Image& image, const Window& window) const;
  Picture Frame(const io::Image& image) const { return Cut(image, CanvasOf(image.full).centre); }

 private:
  io::ImageSize SizeFor(const io::ImageSize& full) const;
  /// Returns the pixels of the image that a window of its canvas covers.
  Window InImage(const io::Image& image, const Window& window) const;

  Shape shape_;
  int64_t resize_;
  bool cubic_, names_filter_, stretches_, floors_margin_;
};

}  // namespace singa::data
