#pragma once

#include <cstdint>

namespace singa {

/// How many units it takes to cover `size`, which is not negative.
constexpr int64_t CeilDivide(int64_t size, int64_t unit) { return (size + unit - 1) / unit; }

}  // namespace singa
