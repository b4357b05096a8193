#include "data/image/pixel_format.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/format.h"
#include "data/image/framing.h"
#include "data/open_input.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

using ChannelOrder = StoreProto::ChannelOrder;

constexpr PixelRange kBytes{0, 255};
constexpr PixelRange kUnit{0, 1};
constexpr PixelRange kSignedUnit{-1, 1};

struct ValueSummary {
  float low = INFINITY, high = -INFINITY;
  double sum = 0, count = 0;
  bool whole = true;

  void Add(std::span<const float> values) {
    for (const float value : values) {
      low = std::min(low, value);
      high = std::max(high, value);
      sum += value;
      whole = whole && value == std::floor(value);
    }
    count += static_cast<double>(values.size());
  }

  bool Within(const PixelRange& range) const { return low >= range.black && high <= range.white; }

  /// Values that have only had a mean taken from them do not come close to -1.
  std::optional<PixelRange> UnitRange() const {
    if (Within(kUnit)) return kUnit;
    return Within(kSignedUnit) && low < -0.9F ? std::optional(kSignedUnit) : std::nullopt;
  }
};

/// It looks at a few hundred samples, from all over the data.
ValueSummary Summarize(const Dataset& dataset) {
  constexpr int64_t kLookedAt = 256;
  ValueSummary summary;
  const int64_t size = dataset.info().size;
  for (int64_t index = 0; index < size; index += 1 + size / kLookedAt)
    summary.Add(ReadFloats(dataset, index));
  return summary;
}

/// Small whole numbers are more likely counts, or the pixels of a scanner with few levels.
std::optional<PixelRange> RangeOfTrainingData(const ValueSummary& values) {
  constexpr float kLeastWhite = 32;
  if (values.whole && values.Within(kBytes) && values.high >= kLeastWhite) return kBytes;
  return values.UnitRange();
}

/// Values are taken for those of another range only where training has had nothing like them.
PixelRange RangeOfOtherData(const ValueSummary& values, const PixelRange& trained) {
  constexpr double kLeastMean = 8;
  constexpr float kMostDeviations = 8;
  Require(
      trained != kBytes || values.low >= -1.05F || values.high > kMostDeviations,
      "the samples have values from {:.3g} to {:.3g}, and seem to be standardised already; give "
      "pixels from 0 to 255 or from 0 to 1, as the model standardises them itself",
      values.low, values.high);
  if (trained == kBytes) return values.whole ? kBytes : values.UnitRange().value_or(kBytes);
  const bool large = values.whole ? values.high > 1 : values.sum > kLeastMean * values.count;
  return (trained == kUnit || trained == kSignedUnit) && values.Within(kBytes) && large ? kBytes
                                                                                        : trained;
}

std::optional<PixelRange> WrittenRange(const StoreProto& store) {
  if (store.pixel_range().empty()) return std::nullopt;
  RequireField(store.pixel_range_size() == 2 && store.pixel_range(0) != store.pixel_range(1),
               "store_conf.pixel_range",
               "pixel_range needs the values of black and of white, as in [0, 1]");
  return PixelRange{store.pixel_range(0), store.pixel_range(1)};
}

/// Nothing for the formats that leave it open.
std::optional<ChannelOrder> OrderOfData(const LayerProto& input) {
  const DataFormat* const format = FindFormat(input);
  if (format == nullptr || format->channel_order == nullptr) return std::nullopt;
  return format->channel_order(input.store_conf());
}

/// The shape of its samples as images, or nothing if they are none.
std::optional<Shape> ImageShapeOf(const Dataset& dataset, const LayerProto& input) {
  if (IsTable(input) || dataset.info().generated) return std::nullopt;
  for (const Shape& shape : {SampleShape(input, &dataset), SampleShape(LayerProto(), &dataset)}) {
    if (Framing::Suits(shape)) return shape;
  }
  return std::nullopt;
}

template <typename Value>
void SwapColours(std::span<Value> image) {
  const size_t plane = image.size() / 3;
  std::ranges::swap_ranges(image.first(plane), image.last(plane));
}

class ConvertedDataset final : public Dataset {
 public:
  ConvertedDataset(std::shared_ptr<const Dataset> plain, const PixelConversion& conversion)
      : plain_(std::move(plain)), conversion_(conversion) {
    info_ = plain_->info();
    if (conversion.from != conversion.to) info_.dtype = DType::kFloat32;
  }

  void Note(std::string notice) { info_.notices.push_back(std::move(notice)); }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    plain_->Read(index, sample.first(plain_->sample_bytes()));
    if (info_.dtype == DType::kUInt8) {
      SwapColours(sample);
      return;
    }
    const std::span values(reinterpret_cast<float*>(sample.data()), sample.size() / sizeof(float));
    // Going backwards, each float covers only bytes that have been widened.
    for (size_t i = values.size(); plain_->info().dtype == DType::kUInt8 && i-- > 0;)
      values[i] = std::to_integer<uint8_t>(sample[i]);
    conversion_.Apply(values);
  }

  void ReadLabels(int64_t index, std::span<float> labels) const override {
    plain_->ReadLabels(index, labels);
  }
  int64_t ReadField(int64_t index, size_t field, std::span<std::byte> values) const override {
    return plain_->ReadField(index, field, values);
  }

  Canvas ReadCanvas(int64_t index, const Shape& shape) const override {
    Canvas canvas = plain_->ReadCanvas(index, shape);
    canvas.cut = [this, cut = std::move(canvas.cut)](const Window& window) {
      Picture picture = cut(window);
      conversion_.Apply(picture.values);
      return picture;
    };
    return canvas;
  }
  std::string Locate(int64_t index) const override { return plain_->Locate(index); }
  void Anticipate(int64_t index) const override { plain_->Anticipate(index); }

 private:
  std::vector<uint64_t> HashContents() const override { return plain_->ContentHashes(); }

  const std::shared_ptr<const Dataset> plain_;
  const PixelConversion conversion_;
};

}  // namespace

void PixelConversion::Apply(std::span<float> image) const {
  if (swaps_colours) SwapColours(image);
  if (from == to) return;
  for (float& value : image)
    value = (value - from.black) * (to.white - to.black) / (from.white - from.black) + to.black;
}

void FitPixelFormat(const Dataset& dataset, LayerProto& input) {
  const std::optional<Shape> shape = ImageShapeOf(dataset, input);
  if (!shape) return;
  StoreProto& store = *input.mutable_store_conf();
  const std::optional<ChannelOrder> order = OrderOfData(input);
  if (order && (*shape)[0] == 3 && !store.has_channel_order()) store.set_channel_order(*order);
  if (!store.pixel_range().empty()) return;
  const std::optional<PixelRange> range =
      ReadsImageFiles(input) ? kBytes : RangeOfTrainingData(Summarize(dataset));
  if (!range) return;
  store.add_pixel_range(range->black);
  store.add_pixel_range(range->white);
}

PixelConversion ConversionOfImageFiles(const LayerProto& input) {
  const StoreProto& store = input.store_conf();
  const auto suits_bytes = [](float deviation) { return deviation >= 8 && deviation <= 256; };
  const std::optional<PixelRange> range = WrittenRange(store);
  Require(range || ReadsImageFiles(input) || store.has_mean_file() || store.has_std_file() ||
              std::ranges::any_of(store.std_value(), suits_bytes),
          "the model does not say which values of pixels it takes, so it cannot be given image "
          "files; name those of black and of white, as in --set "
          "layer.{}.store_conf.pixel_range=0,1, and set any mean_value and std_value that it lacks",
          input.name());
  return {.to = range.value_or(kBytes),
          .swaps_colours = store.channel_order() == StoreProto::kBGR && !store.shape().empty() &&
                           store.shape(0) == 3};
}

PixelConversion ConversionOfValues(std::span<const float> samples, const LayerProto& input) {
  const std::optional<PixelRange> range = WrittenRange(input.store_conf());
  if (!range) return {};
  ValueSummary values;
  values.Add(samples);
  return {RangeOfOtherData(values, *range), *range};
}

std::shared_ptr<const Dataset> InPixelFormat(std::shared_ptr<const Dataset> dataset,
                                             const LayerProto& input) {
  const StoreProto& store = input.store_conf();
  const std::optional<PixelRange> range = WrittenRange(store);
  const std::optional<Shape> shape = ImageShapeOf(*dataset, input);
  if (!shape) return dataset;
  const std::optional<ChannelOrder> order = OrderOfData(input);
  const bool files = ReadsImageFiles(input);
  PixelConversion conversion{.swaps_colours = (*shape)[0] == 3 && order &&
                                              store.has_channel_order() &&
                                              order != store.channel_order()};
  if (range) conversion.to = *range;
  if (range && !files) conversion.from = RangeOfOtherData(Summarize(*dataset), *range);
  if (conversion.from == conversion.to && !conversion.swaps_colours) return dataset;
  const auto converted = std::make_shared<ConvertedDataset>(dataset, conversion);
  if (!files && conversion.from != conversion.to) {
    converted->Note(fmt::format(
        "{}: its values are taken for pixels from {} to {}, and converted to the model's {} to {}",
        dataset->info().source, conversion.from.black, conversion.from.white, conversion.to.black,
        conversion.to.white));
  }
  return converted;
}

}  // namespace singa::data
