#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstring>
#include <span>

#include "core/bfloat16.h"

namespace singa::comm {

/// result = the sum of `count` terms, in their order. `term(i)` gives the address of one, which may
/// be any, and that of `result` too. A uint16_t is a bfloat16, and is added as a float.
template <typename Element, typename Term>
void AddUp(int count, const Term& term, std::span<Element> result) {
  constexpr bool kNarrow = std::same_as<Element, uint16_t>;
  constexpr size_t kBlock = 1024;
  std::array<Element, kBlock> terms;
  std::array<std::conditional_t<kNarrow, float, Element>, kBlock> sums;
  for (size_t first = 0; first < result.size(); first += kBlock) {
    const size_t length = std::min(kBlock, result.size() - first);
    std::fill_n(sums.begin(), length, 0);
    for (int k = 0; k < count; ++k) {
      std::memcpy(terms.data(), term(k) + first * sizeof(Element), length * sizeof(Element));
#pragma omp simd
      for (size_t i = 0; i < length; ++i) {
        if constexpr (kNarrow) {
          sums[i] += FromBFloat16(terms[i]);
        } else {
          sums[i] += terms[i];
        }
      }
    }
    if constexpr (kNarrow) {
      std::transform(sums.begin(), sums.begin() + length, &result[first], ToBFloat16);
    } else {
      std::copy_n(sums.begin(), length, &result[first]);
    }
  }
}

}  // namespace singa::comm
