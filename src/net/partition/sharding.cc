#include "net/partition/sharding.h"

#include <algorithm>

namespace singa {

Box Box::Around(const Shape& whole) {
  Box box{whole, whole};
  for (size_t axis = 0; axis < whole.rank(); ++axis) box.first[axis] = 0;
  return box;
}

std::optional<Box> Box::Overlap(const Box& other) const {
  Box common = *this;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    const int64_t end = std::min(first[axis] + shape[axis], other.first[axis] + other.shape[axis]);
    common.first[axis] = std::max(first[axis], other.first[axis]);
    common.shape[axis] = end - common.first[axis];
    if (common.shape[axis] <= 0) return std::nullopt;
  }
  return common;
}

Box Box::Within(const Box& outer) const {
  Box moved = *this;
  for (size_t axis = 0; axis < shape.rank(); ++axis) moved.first[axis] -= outer.first[axis];
  return moved;
}

Tensor Box::ViewOf(Tensor tensor) const {
  for (size_t axis = 0; axis < shape.rank(); ++axis)
    tensor = tensor.Slice(axis, first[axis], first[axis] + shape[axis]);
  return tensor;
}

Shape Sharding::ShapeOf(Shape whole, int worker) const {
  if (kind == Kind::kCut) whole[axis] = whole[axis] / units * UnitsOf(worker).size();
  return whole;
}

Box Sharding::BoxOf(const Shape& whole, int worker) const {
  Box box = Box::Around(ShapeOf(whole, worker));
  if (kind == Kind::kCut) box.first[axis] = whole[axis] / units * UnitsOf(worker).begin;
  return box;
}

std::vector<Interval> Sharding::PlacesOf(const Shape& whole, int worker) const {
  if (!Has(worker)) return {};
  if (kind != Kind::kCut) return {{0, whole.elements()}};
  int64_t periods = runs;
  for (size_t outer = 0; outer < axis; ++outer) periods *= whole[outer];
  const int64_t unit = whole.elements() / periods / units;
  const Interval own = UnitsOf(worker);
  std::vector<Interval> places(periods);
  for (int64_t i = 0; i < periods; ++i)
    places[i] = {(i * units + own.begin) * unit, (i * units + own.end) * unit};
  return places;
}

std::vector<float> Sharding::Take(const Shape& whole, std::span<const float> values,
                                  int worker) const {
  std::vector<float> own;
  own.reserve(ElementsOf(whole, worker));
  for (const auto& [begin, end] : PlacesOf(whole, worker))
    own.insert(own.end(), values.begin() + begin, values.begin() + end);
  return own;
}

}  // namespace singa
