#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "singa/core/export.h"

namespace singa {

/// The size of each axis of a tensor. Images are [batch, channels, height, width], however they
/// lie in memory. A plain value that never allocates, and that threads may share while none changes
/// it.
class SINGA_API Shape {
 public:
  static constexpr size_t kMaxRank = 6;
  static constexpr int64_t kMaxElements = int64_t{1} << 40;

  /// The shape of a scalar.
  Shape() = default;
  /// These throw InputError beyond kMaxRank axes.
  Shape(std::initializer_list<int64_t> sizes);
  explicit Shape(std::span<const int64_t> sizes);
  void push_back(int64_t size);

  size_t rank() const { return rank_; }
  int64_t operator[](size_t axis) const { return sizes_[axis]; }
  int64_t& operator[](size_t axis) { return sizes_[axis]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }

  /// The product of the sizes. Throws InputError if one is negative or it exceeds kMaxElements.
  int64_t elements() const;

  /// This shape without its first axis: that of one sample of a batch.
  Shape Sample() const;
  /// The shape of `count` samples of this shape.
  Shape Batch(int64_t count) const;

  /// As in "[64, 3, 32, 32]".
  std::string ToString() const;

  bool operator==(const Shape&) const = default;

 private:
  std::array<int64_t, kMaxRank> sizes_{};
  size_t rank_ = 0;
};

/// For each axis, the distance in elements between neighbours along it.
using Strides = std::array<int64_t, Shape::kMaxRank>;

/// The order in which a dense tensor's elements lie in memory.
enum class Layout : uint8_t {
  kRowMajor,
  kChannelsLast,  ///< Batch, height, width, channels. Row-major unless there are four axes.
};

}  // namespace singa
