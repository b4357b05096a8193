#include "data/image/augment.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/check.h"
#include "core/random.h"
#include "data/image/mask.h"
#include "data/image/picture.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

/// The random numbers of one sample in one epoch.
class Dice {
 public:
  Dice(uint64_t key, int64_t index) : key_(key), index_(index) {}

  double Between(double low, double high) {
    return low + (high - low) * (Philox(key_, index_, thrown_++).a + 0.5) * 0x1p-32;
  }
  bool Chance(double share) { return Between(0, 1) < share; }
  /// A whole number from 0 to `most`.
  int64_t UpTo(int64_t most) {
    return static_cast<int64_t>(Between(0, static_cast<double>(most + 1)));
  }
  /// As likely above 1 as below.
  double Ratio(double most) { return std::exp(Between(-std::log(most), std::log(most))); }

  /// Marsaglia and Tsang's method.
  double Gamma(double shape) {
    if (shape < 1) {
      const double factor = std::pow(Between(0, 1), 1 / shape);
      return factor * Gamma(shape + 1);
    }
    const double d = shape - 1.0 / 3;
    for (;;) {
      const double radius = std::sqrt(-2 * std::log(Between(0, 1)));
      const double x = radius * std::cos(Between(0, 2 * M_PI));
      const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
      if (v > 0 && std::log(Between(0, 1)) < x * x / 2 + d - d * v + d * std::log(v)) return d * v;
    }
  }

 private:
  uint64_t key_, index_, thrown_ = 0;
};

/// Where a sample is cut from its canvas, and how it is turned.
struct Pose {
  Window window;
  bool mirrored = false, flipped = false;

  void Turn(const io::ImageSize& size, std::span<float> planes) const {
    const size_t area = size.height * size.width;
    for (size_t at = 0; flipped && at < planes.size(); at += area)
      std::ranges::reverse(planes.subspan(at, area));
    // Reversing a plane has mirrored it too.
    for (size_t at = 0; mirrored != flipped && at < planes.size(); at += size.width)
      std::ranges::reverse(planes.subspan(at, size.width));
  }
};

float MeanOf(std::span<const float> values) {
  return static_cast<float>(std::accumulate(values.begin(), values.end(), 0.0) /
                            static_cast<double>(values.size()));
}

class AugmentedDataset final : public Dataset {
 public:
  AugmentedDataset(std::shared_ptr<const Dataset> plain, AugmentProto conf, const Shape& shape,
                   uint64_t key)
      : plain_(std::move(plain)), conf_(std::move(conf)), shape_(shape), key_(key) {
    RequireField(shape.rank() == 3, "augment_conf",
                 "only images [channels, height, width] can be augmented, and the samples are {}",
                 shape);
    RequireField(conf_.saturation() == 0 || shape[0] == 3, "augment_conf.saturation",
                 "saturation needs 3 channels, and the samples are {}", shape);
    info_ = plain_->info();
    for (const FieldSpec& field : info_.fields) {
      RequireField(field.shape.rank() < 2 || field.shape[field.shape.rank() - 1] != shape[2],
                   "augment_conf",
                   "it changes only the samples, and the field \"{}\" {} would no longer lie on "
                   "them; remove augment_conf",
                   field.name, field.shape);
    }
    const Shape& labels = info_.labels.shape;
    RequireField(MapSize() || labels.rank() != 3 || labels[0] != shape[1] || labels[1] != shape[2],
                 "augment_conf",
                 "labels {} that lie on the samples can move with them only as [channels, height, "
                 "width]",
                 labels);
    info_.variants = int64_t{1} << 22;
    info_.lazy = info_.costly = info_.always_varies = true;
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    Dice dice(key_, index);
    Picture picture = Draw(index % info_.size, dice);
    if (conf_.mixup() > 0) Blend(picture, dice);
    picture.Store(info_.dtype, sample);
  }

  void ReadLabels(int64_t index, std::span<float> labels) const override {
    const std::optional<io::ImageSize> size = MapSize();
    if (!size) {
      plain_->ReadLabels(index % info_.size, labels);
      return;
    }
    Dice dice(key_, index);
    const Canvas canvas = plain_->ReadCanvas(index % info_.size, shape_);
    const Pose pose = ChoosePose(canvas, dice);
    canvas.cut_mask ? canvas.cut_mask(pose.window, labels)
                    : CutMaps(index % info_.size, canvas, pose.window, *size, labels);
    pose.Turn(*size, labels);
  }
  int64_t ReadField(int64_t index, size_t field, std::span<std::byte> values) const override {
    return plain_->ReadField(index % info_.size, field, values);
  }
  std::string Locate(int64_t index) const override { return plain_->Locate(index % info_.size); }

 private:
  std::vector<uint64_t> HashContents() const override { return plain_->ContentHashes(); }

  Picture Draw(int64_t index, Dice& dice) const {
    const Canvas canvas = plain_->ReadCanvas(index, shape_);
    const Pose pose = ChoosePose(canvas, dice);
    Picture picture = canvas.cut(pose.window);
    pose.Turn({picture.height, picture.width}, picture.values);
    Jitter(picture, dice);
    if (conf_.erase_ratio() > 0 && dice.Chance(conf_.erase_ratio())) Erase(picture, dice);
    return picture;
  }

  /// Returns their size if the labels lie on the samples, as masks do: they end in a height and a
  /// width that are the samples', or the same whole fraction or multiple of those.
  std::optional<io::ImageSize> MapSize() const {
    Shape shape = info_.labels.shape;
    if (shape.rank() == 3 && shape[2] == 1) shape = {shape[0], shape[1]};
    if (shape.rank() < 2) return std::nullopt;
    const io::ImageSize size{shape[shape.rank() - 2], shape[shape.rank() - 1]};
    const bool fits = size.height * shape_[2] == size.width * shape_[1] &&
                      (shape_[1] % size.height == 0 || size.height % shape_[1] == 0);
    return fits ? std::optional(size) : std::nullopt;
  }

  /// For maps that are held as labels. What lies outside them is 0, as it is in the picture.
  void CutMaps(int64_t index, const Canvas& canvas, const Window& window, const io::ImageSize& size,
               std::span<float> labels) const {
    std::vector<float> plain(labels.size());
    plain_->ReadLabels(index, plain);
    const double scale = static_cast<double>(size.height) / static_cast<double>(canvas.height);
    const size_t area = size.height * size.width;
    for (size_t at = 0; at < labels.size(); at += area) {
      CutNearest<float, float>(
          std::span(plain).subspan(at, area), size,
          {window.top * scale, window.left * scale, window.height * scale, window.width * scale},
          size, 0, labels.subspan(at, area));
    }
  }

  /// It takes the first of a sample's random numbers, so the picture and its mask get the same.
  Pose ChoosePose(const Canvas& canvas, Dice& dice) const {
    return {ChooseWindow(canvas, dice), conf_.mirror() && dice.Chance(0.5),
            conf_.flip() && dice.Chance(0.5)};
  }

  Window ChooseWindow(const Canvas& canvas, Dice& dice) const {
    const auto height = static_cast<double>(canvas.height);
    const auto width = static_cast<double>(canvas.width);
    Window window = canvas.centre;
    if (conf_.has_min_crop_area()) {
      const double area = height * width * dice.Between(conf_.min_crop_area(), 1);
      const double ratio = dice.Ratio(4.0 / 3) * window.width / window.height;
      window.width = std::min(width, std::sqrt(area * ratio));
      window.height = std::min(height, window.width / ratio);
      window.width = window.height * ratio;
      window.top = dice.Between(0, height - window.height);
      window.left = dice.Between(0, width - window.width);
    } else if (conf_.has_crop_padding()) {
      // In whole pixels of the sample, so that nothing is blurred.
      const auto place = [&](double size, double length, int64_t pixels) {
        const double pixel = length / static_cast<double>(pixels);
        const int64_t padding = conf_.crop_padding();
        return pixel * static_cast<double>(
                           dice.UpTo(std::llround(size / pixel) - pixels + 2 * padding) - padding);
      };
      window.top = place(height, window.height, shape_[1]);
      window.left = place(width, window.width, shape_[2]);
    }
    return window;
  }

  /// Each moves the values towards, or away from, black, the mean grey or their own grey.
  void Jitter(Picture& picture, Dice& dice) const {
    const auto stretch = [&](float amount, const auto& anchor) {
      const auto factor = static_cast<float>(dice.Between(1 - amount, 1 + amount));
      for (int64_t c = 0; c < picture.channels; ++c) {
        const std::span<float> plane = picture.Plane(c);
        for (size_t i = 0; i < plane.size(); ++i)
          plane[i] = anchor(i) + factor * (plane[i] - anchor(i));
      }
    };
    if (conf_.brightness() > 0) stretch(conf_.brightness(), [](size_t) { return 0.0F; });
    if (conf_.contrast() > 0)
      stretch(conf_.contrast(), [mean = MeanOf(picture.Brightness())](size_t) { return mean; });
    if (conf_.saturation() > 0)
      stretch(conf_.saturation(), [grey = picture.Brightness()](size_t i) { return grey[i]; });
  }

  /// With each channel's mean.
  static void Erase(Picture& picture, Dice& dice) {
    const double area = static_cast<double>(picture.area()) * dice.Between(0.02, 1.0 / 3);
    const double ratio = dice.Ratio(3);
    const int64_t rows =
        std::clamp<int64_t>(std::llround(std::sqrt(area / ratio)), 1, picture.height);
    const int64_t columns =
        std::clamp<int64_t>(std::llround(std::sqrt(area * ratio)), 1, picture.width);
    const int64_t top = dice.UpTo(picture.height - rows);
    const int64_t left = dice.UpTo(picture.width - columns);
    for (int64_t c = 0; c < picture.channels; ++c) {
      const std::span<float> plane = picture.Plane(c);
      const float mean = MeanOf(plane);
      for (int64_t y = top; y < top + rows; ++y)
        std::ranges::fill(plane.subspan(y * picture.width + left, columns), mean);
    }
  }

  /// Mixup weighs two labels by a share from Beta(a, a). Keeping only this label, with a share from
  /// Beta(a + 1, a), gives the same expected gradient for any loss that is linear in the label
  /// (Archambault, Mao, Guo and Zhang, 2019), and needs no loss to know of it.
  void Blend(Picture& picture, Dice& dice) const {
    const double own = dice.Gamma(conf_.mixup() + 1);
    const auto share = static_cast<float>(own / (own + dice.Gamma(conf_.mixup())));
    const Picture other = Draw(dice.UpTo(info_.size - 1), dice);
    for (size_t i = 0; i < other.values.size(); ++i)
      picture.values[i] = std::lerp(other.values[i], picture.values[i], share);
  }

  const std::shared_ptr<const Dataset> plain_;
  const AugmentProto conf_;
  const Shape shape_;
  const uint64_t key_;
};

}  // namespace

std::shared_ptr<Dataset> Augmented(std::shared_ptr<const Dataset> plain, const AugmentProto& conf,
                                   const Shape& shape, uint64_t key) {
  return std::make_shared<AugmentedDataset>(std::move(plain), conf, shape, key);
}

}  // namespace singa::data
