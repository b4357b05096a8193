#include "ops/index/patch_positions.h"

#include <algorithm>
#include <cmath>

namespace singa::ops {
namespace {

/// Returns [count, side]: the weight of each old place in each new one, along one axis.
std::vector<double> CubicWeights(int64_t side, int64_t count) {
  constexpr double kA = -0.75;
  std::vector<double> weights(count * side);
  for (int64_t i = 0; i < count; ++i) {
    const double centre =
        (static_cast<double>(i) + 0.5) * static_cast<double>(side) / static_cast<double>(count) -
        0.5;
    const auto before = static_cast<int64_t>(std::floor(centre));
    for (int64_t tap = before - 1; tap <= before + 2; ++tap) {
      const double x = std::fabs(centre - static_cast<double>(tap));
      weights[i * side + std::clamp<int64_t>(tap, 0, side - 1)] +=
          x <= 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : kA * (((x - 5) * x + 8) * x - 4);
    }
  }
  return weights;
}

}  // namespace

std::vector<float> PositionResizingMatrix(int64_t side, int64_t height, int64_t width) {
  const std::vector<double> down = CubicWeights(side, height);
  const std::vector<double> across = CubicWeights(side, width);
  const int64_t columns = 1 + side * side;
  std::vector<float> matrix((1 + height * width) * columns);
  matrix.front() = 1;
  for (int64_t to = 0; to < height * width; ++to) {
    for (int64_t from = 0; from < side * side; ++from) {
      matrix[(1 + to) * columns + 1 + from] = static_cast<float>(
          down[to / width * side + from / side] * across[to % width * side + from % side]);
    }
  }
  return matrix;
}

}  // namespace singa::ops
