#pragma once

#include <cstdint>
#include <vector>

namespace singa::ops {

/// Returns the matrix [1 + height * width, 1 + side * side] that resizes a vision transformer's
/// table of positions. The class token's row stays, and the square after it is interpolated as in
/// transformers: by Keys' cubic with a = -3/4, with clamped edges and without antialiasing.
std::vector<float> PositionResizingMatrix(int64_t side, int64_t height, int64_t width);

}  // namespace singa::ops
