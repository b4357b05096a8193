#include "predict/image/segmenter.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "predict/image/image_files.h"

namespace singa {
namespace {

/// Along one axis, the pixels of the picture that one tile decides, and where they lie in it.
struct TileSpan {
  struct Pixel {
    int64_t index;
    int64_t low, high;  ///< The two of the tile's that it lies between.
    float share;        ///< That of `high`.
  };

  int64_t start = 0;  ///< On the canvas.
  std::vector<Pixel> pixels = {};
};

/// Tiles overlap by a quarter, and each pixel goes to the nearest, as a net sees too little around
/// a tile's edge. The picture has `full` pixels, and covers `length` of the canvas from `offset`
/// on.
std::vector<TileSpan> SpansOf(int64_t canvas, int64_t tile, int64_t full, double offset,
                              double length) {
  std::vector<TileSpan> spans(1);
  while (spans.back().start + tile < canvas)
    spans.push_back({std::min(spans.back().start + tile - tile / 4, canvas - tile)});
  auto span = spans.begin();
  for (int64_t index = 0; index < full; ++index) {
    const double centre =
        offset + (static_cast<double>(index) + 0.5) * length / static_cast<double>(full);
    while (span + 1 != spans.end() &&
           2 * centre >= static_cast<double>(span->start + span[1].start + tile))
      ++span;
    const double place =
        std::clamp(centre - 0.5, offset, offset + length - 1) - static_cast<double>(span->start);
    const int64_t low = std::clamp<int64_t>(static_cast<int64_t>(place), 0, tile - 1);
    span->pixels.push_back({index, low, std::min(low + 1, tile - 1),
                            static_cast<float>(place - static_cast<double>(low))});
  }
  return spans;
}

/// Interpolates a tile's probabilities to the picture's pixels, and takes the likeliest class.
void Decide(std::span<const float> probabilities, int64_t tile_width, int64_t classes,
            const TileSpan& down, const TileSpan& across, Mask& mask) {
  const int64_t stride = tile_width * classes;
  std::vector<float> line(stride);
  for (const TileSpan::Pixel& y : down.pixels) {
    for (int64_t i = 0; i < stride; ++i) {
      line[i] = (1 - y.share) * probabilities[y.low * stride + i] +
                y.share * probabilities[y.high * stride + i];
    }
    for (const TileSpan::Pixel& x : across.pixels) {
      float most = -1;
      for (int64_t c = 0; c < classes; ++c) {
        const float each =
            (1 - x.share) * line[x.low * classes + c] + x.share * line[x.high * classes + c];
        if (each >= most) mask.classes[y.index * mask.width + x.index] = static_cast<int16_t>(c);
        most = std::max(most, each);
      }
    }
  }
}

}  // namespace

Segmenter::Segmenter(const LayerProto& input, const Shape& shape, Predict predict)
    : input_(input),
      shape_(shape),
      framing_(input, shape),
      coding_(input.mask_conf()),
      conversion_(data::ConversionOfImageFiles(input)),
      predict_(std::move(predict)) {}

Mask Segmenter::Segment(std::string_view encoded) const {
  constexpr size_t kTilesAtOnce = 4;
  const io::Image image = framing_.Decode(encoded);
  const data::Canvas canvas = framing_.CanvasOf(image.full);
  const data::Window place = framing_.PlaceOf(image.full);
  const auto [height, width] = image.full;
  Mask mask{height, width, std::vector<int16_t>(height * width)};
  const std::vector<TileSpan> columns =
      SpansOf(canvas.width, shape_[2], width, place.left, place.width);
  const size_t area = shape_[1] * shape_[2];
  for (const TileSpan& down : SpansOf(canvas.height, shape_[1], height, place.top, place.height)) {
    for (size_t first = 0; first < columns.size(); first += kTilesAtOnce) {
      const auto tiles =
          std::span(columns).subspan(first, std::min(kTilesAtOnce, columns.size() - first));
      std::vector<float> samples;
      for (const TileSpan& across : tiles) {
        data::Picture tile =
            framing_.Cut(image, {static_cast<double>(down.start), static_cast<double>(across.start),
                                 canvas.centre.height, canvas.centre.width});
        conversion_.Apply(tile.values);
        samples.insert(samples.end(), tile.values.begin(), tile.values.end());
      }
      const std::vector<float> results = predict_(samples);
      const size_t each = results.size() / tiles.size();
      for (size_t i = 0; i < tiles.size(); ++i) {
        // A net may have more scores than the masks have classes.
        Require(std::cmp_equal(each / area, input_.mask_conf().value_size()),
                "the net has {} scores for each pixel, and the masks {} classes", each / area,
                input_.mask_conf().value_size());
        Decide(std::span(results).subspan(i * each, each), shape_[2],
               static_cast<int64_t>(each / area), down, tiles[i], mask);
      }
    }
  }
  return mask;
}

void Segmenter::SegmentFiles(std::span<const std::filesystem::path> files,
                             const SampleReader::Options& options,
                             const std::function<void(const MaskPrediction&)>& on_result) const {
  ImageFiles pictures(input_, options);
  for (const io::Path& file : files) pictures.Add(file);
  const std::vector<io::Path> names = pictures.DistinctNames(".png");
  const size_t at_once = size_t{4} * options.threads;
  for (size_t first = 0; first < pictures.size(); first += at_once) {
    std::vector<MaskPrediction> results(at_once);
    for (const size_t i : pictures.ForEach(first, at_once, [&](size_t i, std::string_view bytes) {
           MaskPrediction& result = results[i - first];
           result = {pictures.path(i), names[i], Segment(bytes)};
           result.png = io::EncodePng(
               coding_.Encode({{result.mask.height, result.mask.width}, result.mask.classes}));
         }))
      on_result(results[i - first]);
  }
}

}  // namespace singa
