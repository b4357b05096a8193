#pragma once

#include <cstdint>

namespace singa::ops {

/// Returns whether Resize picks the same nearest pixels as ONNX's, which divides where it
/// multiplies.
bool PicksAsOnnx(int64_t from, int64_t to);

}  // namespace singa::ops
