#pragma once

// Between channels-last images and the patches that a window sees in them. The patches are
// [groups, batch, places down, places across, kernel height, kernel width, channels of a group].

#include "ops/kernels/window.h"
#include "ops/rows/rows.h"

namespace singa::ops {

struct PatchGeometry {
  Window window;
  int batch, height, width, groups, channels;  ///< The channels are those of one group.
  int places_down, places_across;

  SINGA_HOST_DEVICE int64_t PixelAt(int sample, int64_t y, int64_t x, int group) const {
    return (((int64_t{sample} * height + y) * width + x) * groups + group) * channels;
  }
  SINGA_HOST_DEVICE int64_t PatchAt(int group, int sample, int64_t down, int64_t across) const {
    return (((int64_t{group} * batch + sample) * places_down + down) * places_across + across) *
           window.y.kernel * window.x.kernel * channels;
  }
};

/// Gives each pixel the bias and the sum of what the patches have for it. A row is one pixel.
struct FoldRows {
  static constexpr int64_t kCost = 8;
  int64_t rows;
  int width;
  PatchGeometry geometry;
  const float *patches, *bias;
  float* images;

  /// Returns the place of the window whose tap `k` lies on `pixel`, or -1.
  SINGA_HOST_DEVICE static int PlaceOf(const Sweep& sweep, int pixel, int k, int places) {
    const auto offset = static_cast<int>(pixel + sweep.pad - k * sweep.dilation);
    const int place = offset / static_cast<int>(sweep.stride);
    return offset >= 0 && place * sweep.stride == offset && place < places ? place : -1;
  }

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const PatchGeometry& g = geometry;
    const auto x = static_cast<int>(row % g.width);
    const auto y = static_cast<int>(row / g.width % g.height);
    const auto sample = static_cast<int>(row / g.width / g.height);
    for (int group = 0; group < g.groups; ++group) {
      float* const sums = images + g.PixelAt(sample, y, x, group);
      loop.Each(g.channels,
                [&](int j) { sums[j] = bias != nullptr ? bias[group * g.channels + j] : 0; });
      for (int ky = 0; ky < g.window.y.kernel; ++ky) {
        const int down = PlaceOf(g.window.y, y, ky, g.places_down);
        for (int kx = 0; down >= 0 && kx < g.window.x.kernel; ++kx) {
          const int across = PlaceOf(g.window.x, x, kx, g.places_across);
          if (across < 0) continue;
          const float* const tap = patches + g.PatchAt(group, sample, down, across) +
                                   (ky * g.window.x.kernel + kx) * g.channels;
          loop.Each(g.channels, [&](int j) { sums[j] += tap[j]; });
        }
      }
    }
  }
};

/// Copies the patches out of the images, with zeros for the padding. A row is one place.
struct UnfoldRows {
  static constexpr int64_t kCost = 16;
  int64_t rows;
  int width;
  PatchGeometry geometry;
  const float* images;
  float* patches;

  template <typename Loop>
  SINGA_HOST_DEVICE void operator()(int64_t row, Loop loop) const {
    const PatchGeometry& g = geometry;
    const int64_t across = row % g.places_across;
    const int64_t down = row / g.places_across % g.places_down;
    const auto sample = static_cast<int>(row / g.places_across / g.places_down);
    for (int group = 0; group < g.groups; ++group) {
      float* tap = patches + g.PatchAt(group, sample, down, across);
      for (int ky = 0; ky < g.window.y.kernel; ++ky) {
        const int64_t y = down * g.window.y.stride + ky * g.window.y.dilation - g.window.y.pad;
        for (int kx = 0; kx < g.window.x.kernel; ++kx, tap += g.channels) {
          const int64_t x = across * g.window.x.stride + kx * g.window.x.dilation - g.window.x.pad;
          if (y < 0 || y >= g.height || x < 0 || x >= g.width) {
            loop.Each(g.channels, [&](int j) { tap[j] = 0; });
            continue;
          }
          const float* const pixel = images + g.PixelAt(sample, y, x, group);
          loop.Each(g.channels, [&](int j) { tap[j] = pixel[j]; });
        }
      }
    }
  }
};

}  // namespace singa::ops
