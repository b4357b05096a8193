#pragma once

// The arithmetic behind the libraries' products and convolutions: operands become dense floats,
// and sums are taken in double, in a fixed order.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "simulator/blocks.h"

namespace singa::simulator {

constexpr int kFloatMantissa = 23;
constexpr int kTf32Mantissa = 10;

using Extents = std::array<int64_t, 4>;

/// A strided array of float or bf16 in device memory.
struct Array {
  void* data = nullptr;
  bool bf16 = false;
  Extents dims{};
  Extents strides{};  ///< In elements.

  int64_t count() const { return dims[0] * dims[1] * dims[2] * dims[3]; }
  size_t element_bytes() const { return bf16 ? 2 : 4; }
  /// From its first byte to its last.
  Use AsUse(const char* what) const;
};

/// Whether the two certainly share an element. Arrays with gaps may interleave, and never count.
bool Collide(const Array& one, const Array& other);

/// The elements, last dimension fastest, each rounded to `mantissa_bits`.
std::vector<float> Gather(const Array& array, int mantissa_bits = kFloatMantissa);

/// Rounds `values`, in Gather's order, to the array's type and stores them.
void Scatter(std::span<const double> values, const Array& array);

/// values = alpha values + beta old. With a beta of 0, `old` is not read.
void Blend(std::span<double> values, float alpha, float beta, const Array& old);

/// c += a b, for row-major b [k, n] and c [m, n]. Element (i, l) of a is at a[i a_row + l
/// a_column].
void AddProduct(int64_t m, int64_t n, int64_t k, const float* a, int64_t a_row, int64_t a_column,
                const float* b, double* c);

}  // namespace singa::simulator
