#include "data/image/picture.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace singa::data {
namespace {

/// The weights of the old pixels, from `first` on, in a new one.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

/// A triangle, or Keys' cubic with a = -1/2.
double Kernel(double distance, bool cubic) {
  const double x = std::fabs(distance);
  if (!cubic) return std::max(0.0, 1 - x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// A kernel is widened by as much as the picture shrinks, so that no pixel is passed over.
std::vector<Taps> TapsOf(double start, double length, int64_t size, int64_t count, bool cubic) {
  const double step = length / static_cast<double>(count);
  const double spread = std::max(step, 1.0);
  const double reach = (cubic ? 2 : 1) * spread;
  std::vector<Taps> all(count);
  for (int64_t i = 0; i < count; ++i) {
    const double centre = start + (static_cast<double>(i) + 0.5) * step;
    if (centre < 0 || centre > static_cast<double>(size)) continue;
    Taps& taps = all[i];
    taps.first = std::max<int64_t>(0, std::llround(centre - reach));
    taps.weights.resize(std::min<int64_t>(size, std::llround(centre + reach)) - taps.first);
    float sum = 0;
    for (int64_t k = 0; k < std::ssize(taps.weights); ++k)
      sum += taps.weights[k] = static_cast<float>(
          Kernel((static_cast<double>(taps.first + k) + 0.5 - centre) / spread, cubic));
    for (float& weight : taps.weights) weight /= sum;
  }
  return all;
}

}  // namespace

Picture Picture::Of(const io::Image& image, int64_t channels) {
  Picture picture{3, image.height, image.width, std::vector<float>(image.rgb.size())};
  for (int64_t c = 0; c < 3; ++c) {
    const std::span<float> plane = picture.Plane(c);
    for (size_t i = 0; i < plane.size(); ++i) plane[i] = image.rgb[3 * i + c];
  }
  if (channels == 3) return picture;
  return {1, image.height, image.width, picture.Brightness()};
}

std::vector<float> Picture::Brightness() const {
  std::vector<float> grey(values.begin(), values.begin() + area());
  for (int64_t i = 0; channels == 3 && i < area(); ++i)  // By ITU-R BT.601.
    grey[i] = 0.299F * values[i] + 0.587F * values[area() + i] + 0.114F * values[2 * area() + i];
  return grey;
}

Picture Picture::Resample(const Window& window, int64_t rows, int64_t columns, bool cubic) const {
  const std::vector<Taps> down = TapsOf(window.top, window.height, height, rows, cubic);
  const std::vector<Taps> across = TapsOf(window.left, window.width, width, columns, cubic);
  Picture result{channels, rows, columns, std::vector<float>(channels * rows * columns)};
  std::vector<float> line(width);
  for (int64_t row = 0; row < channels * rows; ++row) {
    const Taps& vertical = down[row % rows];
    std::ranges::fill(line, 0.0F);
    for (int64_t k = 0; k < std::ssize(vertical.weights); ++k) {
      const float* const old = &values[row / rows * area() + (vertical.first + k) * width];
      const float weight = vertical.weights[k];
#pragma omp simd
      for (int64_t x = 0; x < width; ++x) line[x] += weight * old[x];
    }
    for (int64_t x = 0; x < columns; ++x) {
      float sum = 0;
      for (int64_t k = 0; k < std::ssize(across[x].weights); ++k)
        sum += across[x].weights[k] * line[across[x].first + k];
      result.values[row * columns + x] = sum;
    }
  }
  return result;
}

void Picture::Store(DType dtype, std::span<std::byte> sample) const {
  if (dtype == DType::kFloat32) {
    std::memcpy(sample.data(), values.data(), sample.size());
    return;
  }
  for (size_t i = 0; i < sample.size(); ++i) {
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is not negative.
    const auto rounded = static_cast<int>(std::clamp(values[i], 0.0F, 255.0F) + 0.5F);
    sample[i] = static_cast<std::byte>(rounded);
  }
}

}  // namespace singa::data
