#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "singa/net/layer.h"

namespace singa {

/// Some consecutive positions of each axis of a tensor.
struct Box {
  Shape first;
  Shape shape;

  static Box Around(const Shape& whole);
  /// Nothing if they have no element in common.
  std::optional<Box> Overlap(const Box& other) const;
  /// The same box in a tensor that holds only `outer`.
  Box Within(const Box& outer) const;
  Tensor ViewOf(Tensor tensor) const;

  bool operator==(const Box&) const = default;
};

/// How one tensor of the whole net lies on the workers of a group.
struct Sharding {
  enum class Kind : uint8_t {
    kCopies,  ///< Each has all of it.
    kOne,     ///< Only the one at `location` has it.
    kCut,     ///< Each has some of the `units` that `axis` is made of.
    kTerms,   ///< It is the sum of theirs.
  };

  Kind kind = Kind::kCopies;
  int workers = 1;
  int location = 0;
  size_t axis = 0;
  int64_t units = 1;
  int64_t runs = 1;  ///< As ParamSpec::feature_runs.

  bool Has(int worker) const { return kind != Kind::kOne || worker == location; }
  /// The worker's units of a cut, which are dealt as evenly as can be.
  Interval UnitsOf(int worker) const {
    return {units * worker / workers, units * (worker + 1) / workers};
  }

  /// These two are for a worker that has a part. A box has one run.
  Shape ShapeOf(Shape whole, int worker) const;
  Box BoxOf(const Shape& whole, int worker) const;
  int64_t ElementsOf(const Shape& whole, int worker) const {
    return Has(worker) ? ShapeOf(whole, worker).elements() : 0;
  }

  /// Where the worker's elements are in the whole, with both in row-major order.
  std::vector<Interval> PlacesOf(const Shape& whole, int worker) const;
  std::vector<float> Take(const Shape& whole, std::span<const float> values, int worker) const;

  bool operator==(const Sharding&) const = default;
};

}  // namespace singa
