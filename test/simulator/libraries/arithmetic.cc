#include "simulator/libraries/arithmetic.h"

#include <cuda_bf16.h>

#include <bit>
#include <cmath>
#include <utility>

namespace singa::simulator {
namespace {

/// Calls `visit(index, offset)` for each element, last dimension fastest.
template <typename Visit>
void ForEach(const Array& array, const Visit& visit) {
  const auto [dims, strides] = std::pair(array.dims, array.strides);
  int64_t index = 0;
  for (int64_t i = 0; i < dims[0]; ++i) {
    for (int64_t j = 0; j < dims[1]; ++j) {
      for (int64_t k = 0; k < dims[2]; ++k) {
        const int64_t row = i * strides[0] + j * strides[1] + k * strides[2];
        for (int64_t l = 0; l < dims[3]; ++l) visit(index++, row + l * strides[3]);
      }
    }
  }
}

/// To nearest, with ties away from zero, as the conversion to TF32 does it.
float Round(float value, int mantissa_bits) {
  if (!std::isfinite(value)) return value;
  const uint32_t unit = 1U << (kFloatMantissa - mantissa_bits);
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + unit / 2) & ~(unit - 1));
}

}  // namespace

Use Array::AsUse(const char* what) const {
  int64_t last = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) last += (dims[axis] - 1) * strides[axis];
  return {what, data, count() == 0 ? 0 : (last + 1) * element_bytes()};
}

bool Collide(const Array& one, const Array& other) {
  const auto dense = [](const Array& array) {
    return array.AsUse("").bytes == array.count() * array.element_bytes();
  };
  return (one.data == other.data || (dense(one) && dense(other))) &&
         Overlap(one.AsUse(""), other.AsUse(""));
}

std::vector<float> Gather(const Array& array, int mantissa_bits) {
  std::vector<float> values(array.count());
  if (array.bf16) {
    const auto* data = static_cast<const __nv_bfloat16*>(array.data);
    ForEach(array, [&](int64_t index, int64_t at) { values[index] = __bfloat162float(data[at]); });
  } else {
    const auto* data = static_cast<const float*>(array.data);
    ForEach(array, [&](int64_t index, int64_t at) { values[index] = data[at]; });
  }
  if (mantissa_bits < kFloatMantissa) {
    for (float& value : values) value = Round(value, mantissa_bits);
  }
  return values;
}

void Scatter(std::span<const double> values, const Array& array) {
  ForEach(array, [&](int64_t index, int64_t at) {
    const auto value = static_cast<float>(values[index]);
    if (array.bf16) {
      static_cast<__nv_bfloat16*>(array.data)[at] = __float2bfloat16_rn(value);
    } else {
      static_cast<float*>(array.data)[at] = value;
    }
  });
}

void Blend(std::span<double> values, float alpha, float beta, const Array& old) {
  // The hardware's accumulator is a float.
  for (double& value : values) value = alpha * static_cast<float>(value);
  if (beta == 0) return;
  const std::vector<float> before = Gather(old);
  for (size_t i = 0; i < values.size(); ++i) values[i] += beta * before[i];
}

// A product of two floats is exact in double, so both versions give the same bits.
#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
static void AddRow(int64_t n, int64_t k, const float* a, int64_t a_column, const float* b,
                   double* c) {
  int64_t l = 0;
  for (; l + 4 <= k; l += 4, b += 4 * n) {
    const std::array<double, 4> factors = {a[l * a_column], a[(l + 1) * a_column],
                                           a[(l + 2) * a_column], a[(l + 3) * a_column]};
    for (int64_t j = 0; j < n; ++j) {
      c[j] += (factors[0] * b[j] + factors[1] * b[n + j]) +
              (factors[2] * b[2 * n + j] + factors[3] * b[3 * n + j]);
    }
  }
  for (; l < k; ++l, b += n) {
    const double factor = a[l * a_column];
    for (int64_t j = 0; j < n; ++j) c[j] += factor * b[j];
  }
}

void AddProduct(int64_t m, int64_t n, int64_t k, const float* a, int64_t a_row, int64_t a_column,
                const float* b, double* c) {
  for (int64_t i = 0; i < m; ++i) AddRow(n, k, a + i * a_row, a_column, b, c + i * n);
}

}  // namespace singa::simulator
