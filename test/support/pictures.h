#pragma once

// Image files for tests, from libjpeg's and libpng's encoders.

#include <functional>
#include <string>
#include <vector>

namespace singa::test {

struct Drawing {
  int height = 0, width = 0, channels = 3;
  std::function<int(int y, int x, int channel)> value;

  static Drawing Plain(int height, int width, const std::vector<int>& colour) {
    return {height, width, static_cast<int>(colour.size()),
            [colour](int, int, int c) { return colour[c]; }};
  }
};

/// Grey, RGB or, as Adobe stores it, CMYK. An orientation of 0 leaves out the EXIF data.
std::string Jpeg(const Drawing& drawing, int orientation = 0, bool big_endian = false);

/// Grey or RGB, each with or without alpha. With a palette of RGB triples, the values are indices.
std::string Png(const Drawing& drawing, int bits = 8, const std::vector<int>& palette = {},
                bool interlaced = false);

}  // namespace singa::test
