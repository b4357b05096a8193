#pragma once

// Products whose factors are rounded to 8 bits, as int8_blocks.h describes. The sum over a block is
// exact, so every instruction set gives the same bits, and a row's result depends on no other row.

#include "backend/cpu/gemm/buffers.h"
#include "ops/kernels/matmul.h"

namespace singa::cpu {

/// One block of terms for the columns of a panel. A packed factor has the blocks of its first
/// panel, then those of its second, and so on.
struct Int8Panel {
  std::array<std::array<int32_t, kPanel>, ops::Factor::kInt8Terms / 4> words;
  std::array<float, kPanel> scales;
};

/// These need AVX2 at least. A factor is packed for one set, and is contiguous along one axis.
void PackInt8(InstructionSet set, const Strided& b, int64_t k, int64_t n, Int8Panel* room);
void PackInt8(InstructionSet set, const StridedHalves& b, int64_t k, int64_t n, Int8Panel* room);

/// The rows of `a` are contiguous.
void MultiplyInInt8(InstructionSet set, const ProductSize& size, const Strided& a,
                    const Int8Panel* b, const Product& c, PackingBuffers& buffers);

}  // namespace singa::cpu
