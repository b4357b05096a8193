#pragma once

// Products whose factors are rounded to bfloat16, by the instruction that multiplies two terms in
// each lane. The sums are float32.

#include "backend/cpu/gemm/buffers.h"

namespace singa::cpu {

/// These need HasFastBFloat16(). Each factor is contiguous along one axis.
void MultiplyInBFloat16(const ProductSize& size, const Strided& a, const Strided& b,
                        const Product& c, PackingBuffers& buffers);
void MultiplyInBFloat16(const ProductSize& size, const Strided& a, const StridedHalves& b,
                        const Product& c, PackingBuffers& buffers);

}  // namespace singa::cpu
