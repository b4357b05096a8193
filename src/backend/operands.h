#pragma once

// How every back end reads the operands of some operations.

#include <algorithm>
#include <cstdint>

#include "core/host_device.h"
#include "ops/kernels/window.h"
#include "singa/core/error.h"
#include "singa/core/tensor.h"

namespace singa {

/// A factor of a matrix product, as BLAS wants it described.
struct MatrixOrder {
  bool by_rows;   ///< Whether the elements of a row are neighbours. Otherwise a column's are.
  int64_t pitch;  ///< From one such row or column to the next.

  explicit MatrixOrder(const Tensor& x) : by_rows(x.shape()[1] <= 1 || x.strides()[1] == 1) {
    if (!by_rows && x.shape()[0] > 1 && x.strides()[0] != 1) {
      throw InputError("a factor of a matrix product must be contiguous along one axis");
    }
    // An axis of size 1 may have any stride, but BLAS checks it.
    pitch = std::max({x.strides()[by_rows ? 0 : 1], x.shape()[by_rows ? 1 : 0], int64_t{1}});
  }
};

/// A dense batch as [samples, planes, cells], in which a plane's cells lie `planes` apart. A
/// row-major sample is one plane.
struct Planes {
  int64_t samples, planes, cells;

  explicit Planes(const Tensor& batch)
      : samples(batch.shape()[0]),
        planes(batch.IsDense() ? 1 : batch.shape()[1]),
        cells(batch.shape().Sample().elements() / planes) {}

  SINGA_HOST_DEVICE int64_t sample_size() const { return planes * cells; }
};

/// Where one pooling window lies along one axis.
struct WindowRange {
  int64_t begin, end;  ///< Its cells inside the image.
  int64_t padded;      ///< How many cells it has inside the padded image.

  SINGA_HOST_DEVICE WindowRange(const ops::Sweep& sweep, int64_t size, int64_t index) {
    const int64_t start = index * sweep.stride - sweep.pad;
    begin = std::max<int64_t>(start, 0);
    end = std::min(start + sweep.kernel, size);
    padded = std::min(start + sweep.kernel, size + sweep.pad) - start;
  }
};

/// The class of each row, or -1 for a row that is left out.
struct Classes {
  const float* labels;
  float ignored;
  int64_t count;

  SINGA_HOST_DEVICE int64_t operator[](int64_t row) const {
    const float label = labels[row];
    const bool counts = label >= 0 && label < static_cast<float>(count) && label != ignored;
    return counts ? static_cast<int64_t>(label) : -1;
  }
};

}  // namespace singa
