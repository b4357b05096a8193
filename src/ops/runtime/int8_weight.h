#pragma once

#include <array>
#include <mutex>
#include <optional>

#include "ops/kernels/matmul.h"

namespace singa::ops {

/// The copies in 8 bits of a row-major matrix that is not trained. A product sums along one of its
/// axes, and each axis needs a copy of its own. All the nets of a job share them, from any thread.
class Int8Weight {
 public:
  explicit Int8Weight(Tensor matrix) : matrix_(std::move(matrix)) {}

  /// Gives memory to the copy for products that sum along that axis.
  void Reserve(int axis);
  /// Returns the right factor of such a product. It makes the copy at the first call, and again if
  /// the matrix has been assigned to since.
  Factor FactorAlong(int axis);
  size_t bytes();

 private:
  struct Copy {
    Tensor packed;
    std::optional<uint64_t> version;
  };

  const Tensor matrix_;
  std::mutex mutex_;
  std::array<Copy, 2> copies_;
};

}  // namespace singa::ops
