#include "ops/eager/temporaries.h"

#include <algorithm>
#include <bit>

#include "core/tensor_access.h"

namespace singa::ops {
namespace {

/// Blocks come in eight sizes to an octave, so that shapes which keep changing need a bounded
/// number of them.
size_t BlockSize(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes) / 8, DeviceMemPool::kAlignment);
  return std::max<size_t>(1, (bytes + step - 1) / step) * step;
}

}  // namespace

Tensor Temporaries::Take(const Shape& shape, Format format) {
  const size_t size = BlockSize(shape.elements() * SizeOf(format.dtype));
  std::vector<Tensor>& blocks = blocks_[size];
  auto idle = std::ranges::find_if(blocks, TensorAccess::IsSoleOwner);
  if (idle == blocks.end()) {
    idle = blocks.insert(idle, Tensor::Empty({static_cast<int64_t>(size)}, device_, DType::kUInt8));
    bytes_ += size;
  }
  return idle->Carve(0, shape, format.dtype, format.layout);
}

}  // namespace singa::ops
