#include "net/shard/piece.h"

#include <algorithm>
#include <cstring>

#include "core/ceil_divide.h"

namespace singa {
namespace {

/// Transposes each of the matrices that lie there one after the other.
void TransposeEach(std::span<std::byte> matrices, int64_t rows, int64_t columns,
                   size_t element_bytes) {
  if (rows == 1 || columns == 1) return;
  std::vector<std::byte> old(rows * columns * element_bytes);
  for (size_t start = 0; start < matrices.size(); start += old.size()) {
    std::ranges::copy(matrices.subspan(start, old.size()), old.begin());
    for (int64_t i = 0; i < rows * columns; ++i) {
      std::memcpy(&matrices[start + (i % columns * rows + i / columns) * element_bytes],
                  &old[i * element_bytes], element_bytes);
    }
  }
}

}  // namespace

Piece Piece::Within(Interval rows) const {
  const auto own = [&](int64_t place) {
    return std::clamp<int64_t>(place - first, 0, elements.size());
  };
  return {elements.Slice(0, own(rows.begin), own(rows.end)),
          std::clamp<int64_t>(first - rows.begin, 0, rows.size()), channels};
}

void Piece::Fill(const Shape& whole,
                 const std::function<std::vector<float>(Interval)>& read) const {
  if (elements.size() == 0) return;
  const int64_t row = channels > 1 ? whole.Sample().elements() : 1;
  const Interval rows{first / row * row, CeilDivide(first + elements.size(), row) * row};
  std::vector<float> values = read(rows);
  TransposeEach(std::as_writable_bytes(std::span(values)), channels, row / channels, sizeof(float));
  elements.Assign(std::span(values).subspan(first - rows.begin, elements.size()));
}

void ToRowMajor(std::span<std::byte> rows, int64_t row, int64_t channels, size_t element_bytes) {
  TransposeEach(rows, row / channels, channels, element_bytes);
}

}  // namespace singa
