#include "ops/onnx/graph.h"

#include <cmath>
#include <utility>

namespace singa::onnx {

bool IsRealType(int64_t type) {
  constexpr int64_t kFloat16 = 10;
  constexpr int64_t kDouble = 11;
  constexpr int64_t kBFloat16 = 16;
  return type == kFloatType || type == kFloat16 || type == kDouble || type == kBFloat16;
}

int64_t Product(std::span<const int64_t> sizes) {
  constexpr int64_t kMost = int64_t{1} << 48;
  int64_t product = 1;
  for (const int64_t size : sizes) {
    if (size < 0 || size > kMost || __builtin_mul_overflow(product, size, &product) ||
        product > kMost) {
      Fail("the shape {} is impossible", Describe(sizes));
    }
  }
  return product;
}

std::string Describe(std::span<const int64_t> sizes, bool batched) {
  std::string text = "[";
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (i > 0) text += ", ";
    text += i == 0 && batched ? "batch" : std::to_string(sizes[i]);
  }
  return text + "]";
}

size_t AxisOf(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  Require(axis >= -count && axis < count, "a tensor with {} axes has no axis {}", rank, axis);
  return axis < 0 ? axis + count : axis;
}

Constant Constant::Of(Ints shape, Floats values) {
  return {.shape = std::move(shape), .reals = std::move(values)};
}

Constant Constant::OfIntegers(Ints shape, Ints values) {
  return {.shape = std::move(shape), .integer = true, .integers = std::move(values)};
}

Floats Constant::ToFloats() const {
  return integer ? Floats(integers.begin(), integers.end()) : reals;
}

Ints Constant::ToIntegers() const {
  if (integer) return integers;
  for (const float value : reals) Require(std::fabs(value) < 0x1p62F, "{} is no integer", value);
  return {reals.begin(), reals.end()};
}

float Constant::Scalar() const {
  Require(size() == 1, "it has a tensor {} where one value belongs", Describe(shape));
  return ToFloats().front();
}

}  // namespace singa::onnx
