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

/// The same with both factors rounded to bfloat16, as bf16.h does for more rows. `room` is for `a`.
void MultiplyFewRowsRounded(const ProductSize& size, const Strided& a, const Strided& b,
                            const Product& c, float* room);
void MultiplyFewRowsRounded(const ProductSize& size, const Strided& a, const StridedHalves& b,
                            const Product& c, float* room);

}  // namespace singa::cpu
