#include "singa/core/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/check.h"
#include "core/strides.h"

namespace singa {

Shape::Shape(std::initializer_list<int64_t> sizes)
    : Shape(std::span(sizes.begin(), sizes.size())) {}

Shape::Shape(std::span<const int64_t> sizes) {
  for (const int64_t size : sizes) push_back(size);
}

void Shape::push_back(int64_t size) {
  Require(rank_ < kMaxRank, "a tensor can have at most {} axes", kMaxRank);
  sizes_[rank_++] = size;
}

int64_t Shape::elements() const {
  int64_t product = 1;
  for (const int64_t size : *this) {
    Require(size >= 0, "the shape {} has a negative size", *this);
    Require(!__builtin_mul_overflow(product, size, &product) && product <= kMaxElements,
            "the shape {} is too large; a tensor can have at most 2^40 elements", *this);
  }
  return product;
}

Shape Shape::Sample() const {
  Require(rank_ > 0, "a scalar has no batch axis");
  return Shape(std::span(begin() + 1, end()));
}

Shape Shape::Batch(int64_t count) const {
  Shape batch{count};
  for (const int64_t size : *this) batch.push_back(size);
  return batch;
}

std::string Shape::ToString() const { return fmt::format("[{}]", fmt::join(begin(), end(), ", ")); }

Strides DenseStrides(const Shape& shape, Layout layout) {
  if (layout == Layout::kChannelsLast && shape.rank() == 4) {
    return {shape[1] * shape[2] * shape[3], 1, shape[1] * shape[3], shape[1]};
  }
  Strides strides{};
  int64_t stride = 1;
  for (size_t axis = shape.rank(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool SameStrides(const Shape& shape, const Strides& a, const Strides& b) {
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

}  // namespace singa
