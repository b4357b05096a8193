#pragma once

// Products of so few rows that reading the right factor sets their pace, as in generating text.
// They read it once and where it lies.

#include "backend/cpu/gemm/gemm.h"

namespace singa::cpu {

inline constexpr int64_t kFewRows = 8;

/// The rows of `a` are contiguous, and `b` is along one axis.
void MultiplyFewRows(InstructionSet set, const ProductSize& size, const Strided& a,
                     const Strided& b, const Product& c);
void MultiplyFewRows(InstructionSet set, const ProductSize& size, const Strided& a,
                     const StridedHalves& b, const Product& c);

}  // namespace singa::cpu
