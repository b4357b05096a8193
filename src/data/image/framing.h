#pragma once

#include <string_view>

#include "data/image/picture.h"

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

  /// Decodes an image, and scales it down if it is larger than needed. Throws InputError.
  io::Image Decode(std::string_view bytes) const;
  /// These two take what that has made.
  Canvas CanvasOf(const io::Image& image) const;
  void Frame(const io::Image& image, std::span<std::byte> sample) const;

 private:
  /// The height and width that it is scaled to.
  std::pair<int64_t, int64_t> SizeFor(const io::Image& image) const;

  Shape shape_;
  int64_t resize_;
  bool cubic_, stretches_, floors_margin_;
};

}  // namespace singa::data
