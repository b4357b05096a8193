#include "data/image/resample.h"

#include <array>
#include <cmath>
#include <cstring>

namespace singa::data {
namespace {

/// A triangle, or Keys' cubic with a = -1/2.
double Kernel(double distance, bool cubic) {
  const double x = std::fabs(distance);
  if (!cubic) return std::max(0.0, 1 - x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// The weights of the old pixels in each new one, along one axis.
struct Filter {
  struct Taps {
    int64_t first = 0, count = 0;
    size_t offset = 0;  ///< Of its weights.
  };

  /// A kernel is widened by as much as the picture shrinks, so that no pixel is passed over.
  Filter(double start, double length, int64_t size, int64_t count, bool cubic)
      : taps(count), begin(size) {
    const double step = length / static_cast<double>(count);
    const double spread = std::max(step, 1.0);
    const double reach = (cubic ? 2 : 1) * spread;
    for (int64_t i = 0; i < count; ++i) {
      const double centre = start + (static_cast<double>(i) + 0.5) * step;
      if (centre < 0 || centre > static_cast<double>(size)) continue;
      const auto weight = [&](int64_t old) {
        return Kernel((static_cast<double>(old) + 0.5 - centre) / spread, cubic);
      };
      int64_t first = std::max<int64_t>(0, std::llround(centre - reach));
      int64_t last = std::min<int64_t>(size, std::llround(centre + reach)) - 1;
      while (first < last && weight(first) == 0) ++first;
      while (first < last && weight(last) == 0) --last;
      taps[i] = {first, last - first + 1, weights.size()};
      double sum = 0;
      for (int64_t old = first; old <= last; ++old)
        sum += weights.emplace_back(static_cast<float>(weight(old)));
      for (float& each : std::span(weights).subspan(taps[i].offset))
        each = static_cast<float>(each / sum);
      begin = std::min(begin, first);
      end = std::max(end, last + 1);
    }
    begin = std::min(begin, end);
    widest = 2 * std::llround(std::ceil(reach)) + 1;
  }

  std::vector<Taps> taps;
  std::vector<float> weights;
  int64_t begin = 0, end = 0;  ///< The old pixels that are read.
  int64_t widest = 0;          ///< No new pixel reaches over more.
};

/// Resamples rows whose pixels have up to four channels side by side.
class Resampler {
 public:
  Resampler(int64_t height, int64_t width, int64_t channels, const Resampling& to)
      : down_(to.window.top, to.window.height, height, to.rows, to.cubic),
        across_(to.window.left, to.window.width, width, to.columns, to.cubic),
        channels_(channels),
        old_stride_(width * channels),
        old_length_((across_.end - across_.begin) * channels),
        length_(to.columns * channels),
        ring_rows_(std::min(down_.widest, height) + kRowsAtOnce),
        old_rows_(kRowsAtOnce * old_length_ + kLanes),
        ring_(ring_rows_ * (length_ + kLanes)),
        row_(length_) {}

  /// Calls `take` with the number and the values of each new row.
  template <typename Value, typename Take>
  void Run(const Value* pixels, const Take& take) {
    int64_t next = down_.begin;
    for (int64_t y = 0; y < std::ssize(down_.taps); ++y) {
      const Filter::Taps& taps = down_.taps[y];
      for (; next < taps.first + taps.count; next += kRowsAtOnce) FilterAcross(pixels, next);
      std::ranges::fill(row_, 0.0F);
      for (int64_t k = 0; k < taps.count; ++k) {
        const float* const old = RingRow(taps.first + k);
        const float weight = down_.weights[taps.offset + k];
#pragma omp simd
        for (int64_t x = 0; x < length_; ++x) row_[x] += weight * old[x];
      }
      Round<Value>(row_.data());
      take(y, std::span<const float>(row_));
    }
  }

 private:
  static constexpr int64_t kLanes = 4;
  static constexpr int64_t kRowsAtOnce = 4;  // Their sums do not wait for each other.
  /// With fewer channels, the last lanes hold the next pixel's, and their sums are overwritten.
  using Pixel = float __attribute__((vector_size(kLanes * sizeof(float))));

  float* RingRow(int64_t row) { return &ring_[row % ring_rows_ * (length_ + kLanes)]; }

  template <typename Value>
  void Round(float* row) const {
    if constexpr (std::is_same_v<Value, uint8_t>) {
#pragma omp simd
      for (int64_t x = 0; x < length_; ++x) row[x] = ToByte(row[x]);
    }
  }

  /// Puts the old rows from `first` on into the ring, at their new width.
  template <typename Value>
  void FilterAcross(const Value* pixels, int64_t first) {
    std::array<float*, kRowsAtOnce> rows{};
    for (int64_t r = 0; r < kRowsAtOnce; ++r) {
      rows[r] = RingRow(first + r);
      std::copy_n(
          pixels + std::min(first + r, down_.end - 1) * old_stride_ + across_.begin * channels_,
          old_length_, &old_rows_[r * old_length_]);
    }
    for (int64_t x = 0; x < std::ssize(across_.taps); ++x) {
      const Filter::Taps& taps = across_.taps[x];
      std::array<Pixel, kRowsAtOnce> sums{};
      for (int64_t k = 0; k < taps.count; ++k) {
        const float weight = across_.weights[taps.offset + k];
        const float* const old = &old_rows_[(taps.first - across_.begin + k) * channels_];
#pragma GCC unroll 4
        for (int64_t r = 0; r < kRowsAtOnce; ++r) {
          Pixel pixel;
          std::memcpy(&pixel, old + r * old_length_, sizeof(pixel));
          sums[r] += weight * pixel;
        }
      }
#pragma GCC unroll 4
      for (int64_t r = 0; r < kRowsAtOnce; ++r)
        std::memcpy(rows[r] + x * channels_, &sums[r], sizeof(Pixel));
    }
    for (float* const row : rows) Round<Value>(row);
  }

  const Filter down_, across_;
  const int64_t channels_, old_stride_, old_length_, length_, ring_rows_;
  std::vector<float> old_rows_, ring_, row_;
};

#ifdef __x86_64__
/// Without fused multiply-adds, so that every CPU gives the same pixels.
[[gnu::flatten, gnu::target("avx2")]] void RunWithAvx2(const auto& work) { work(); }
#endif

void RunWithWidestVectors(const auto& work) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return RunWithAvx2(work);
#endif
  work();
}

/// Whether the window is whole pixels of the image, at their own size.
bool OnlyCrops(const io::Image& image, const Resampling& to) {
  const auto keeps = [](double start, double length, int64_t count, int64_t size) {
    return start >= 0 && start == std::floor(start) && length == static_cast<double>(count) &&
           start + length <= static_cast<double>(size);
  };
  return keeps(to.window.top, to.window.height, to.rows, image.height) &&
         keeps(to.window.left, to.window.width, to.columns, image.width);
}

/// Calls `take` with the number and the values of each new row, as floats or as bytes.
template <typename Take>
void ResampleRows(const io::Image& image, const Resampling& to, const Take& take) {
  RunWithWidestVectors([&] {
    if (!image.deep() && OnlyCrops(image, to)) {
      const auto first =
          static_cast<int64_t>(to.window.top) * image.width + static_cast<int64_t>(to.window.left);
      for (int64_t y = 0; y < to.rows; ++y)
        take(y, std::span(&image.bytes[(first + y * image.width) * image.channels],
                          to.columns * image.channels));
      return;
    }
    Resampler resampler(image.height, image.width, image.channels, to);
    image.deep() ? resampler.Run(image.reals.data(), take)
                 : resampler.Run(image.bytes.data(), take);
  });
}

Picture PictureFor(int64_t channels, const Resampling& to) {
  return {channels, to.rows, to.columns, std::vector<float>(channels * to.rows * to.columns)};
}

}  // namespace

Picture Resample(const Picture& picture, const Resampling& to) {
  Picture result = PictureFor(picture.channels, to);
  Resampler resampler(picture.height, picture.width, 1, to);
  for (int64_t c = 0; c < picture.channels; ++c) {
    resampler.Run(&picture.values[c * picture.area()], [&](int64_t y, std::span<const float> row) {
      std::ranges::copy(row, &result.Plane(c)[y * to.columns]);
    });
  }
  return result;
}

Picture Resample(const io::Image& image, const Resampling& to) {
  Picture result = PictureFor(image.channels, to);
  ResampleRows(image, to, [&](int64_t y, const auto& row) {
    const auto spread = [&](int64_t channels) {
      for (int64_t c = 0; c < channels; ++c) {
        float* const plane_row = &result.Plane(c)[y * to.columns];
        for (int64_t x = 0; x < to.columns; ++x) plane_row[x] = row[x * channels + c];
      }
    };
    image.channels == 3 ? spread(3) : spread(image.channels);  // A known stride is vectorised.
  });
  return result;
}

io::Image ResampleImage(const io::Image& image, const Resampling& to) {
  io::Image result(to.rows, to.columns, image.channels, image.deep());
  result.full = image.full;
  ResampleRows(image, to, [&](int64_t y, const auto& row) {
    if (image.deep()) {
      std::ranges::copy(row, &result.reals[y * row.size()]);
    } else {
      std::ranges::transform(row, &result.bytes[y * row.size()],
                             [](auto value) { return static_cast<uint8_t>(value); });
    }
  });
  return result;
}

}  // namespace singa::data
