#include "hub/encoding.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "core/bfloat16.h"
#include "core/ceil_divide.h"
#include "core/check.h"
#include "io/formats/float16.h"

namespace singa::hub {
namespace {

using Bytes = std::span<std::byte>;

void EncodeF32(std::span<const float> values, Bytes bytes) {
  std::memcpy(bytes.data(), values.data(), values.size_bytes());
}

template <uint16_t (*Narrow)(float)>
void EncodeHalves(std::span<const float> values, Bytes bytes) {
  for (size_t i = 0; i < values.size(); ++i) {
    const uint16_t half = Narrow(values[i]);
    std::memcpy(&bytes[i * sizeof(half)], &half, sizeof(half));
  }
}

/// A block is a float16 scale, and for each value the int8 that it multiplies.
void EncodeQ8(std::span<const float> values, Bytes bytes) {
  std::byte* next = bytes.data();
  for (; !values.empty(); values = values.subspan(kQ8BlockSize)) {
    const std::span<const float> block = values.first(kQ8BlockSize);
    float largest = 0;
    for (const float value : block) largest = std::max(largest, std::abs(value));
    const float scale = largest / 127;
    const uint16_t half = io::ToFloat16(scale);
    const float inverse = half == 0 ? 0 : 1 / scale;
    std::memcpy(next, &half, sizeof(half));
    next += sizeof(half);
    for (const float value : block) {
      const double steps = value * inverse;
      *next++ = static_cast<std::byte>(static_cast<int>(steps + std::copysign(0.5, steps)));
    }
  }
}

struct Encoding {
  const char* name;
  int64_t block_size, block_bytes;
  float overflow;  // The least magnitude that becomes infinite.
  void (*encode)(std::span<const float>, Bytes);
};

Encoding EncodingOf(ExportDType dtype) {
  constexpr float kF16Overflow = 65520;
  switch (dtype) {
    case ExportDType::kBf16:
      return {"BF16", 1, 2, 0x1.FFp127F, EncodeHalves<ToBFloat16>};
    case ExportDType::kF16:
      return {"F16", 1, 2, kF16Overflow, EncodeHalves<io::ToFloat16>};
    case ExportDType::kQ8Blocks:
      return {"Q8_0", kQ8BlockSize, kQ8BlockSize + 2, 127 * kF16Overflow, EncodeQ8};
    default:
      return {"F32", 1, 4, INFINITY, EncodeF32};
  }
}

void RequireInRange(std::span<const float> values, const Encoding& encoding,
                    const std::string& name) {
  const auto fits = [limit = encoding.overflow](float value) { return std::abs(value) < limit; };
  int faults = 0;
  const float* const first = values.data();
#pragma omp simd reduction(| : faults)
  for (size_t i = 0; i < values.size(); ++i) faults |= fits(first[i]) ? 0 : 1;
  if (faults == 0) return;
  const auto bad = std::ranges::find_if_not(values, fits);
  Require(std::isfinite(*bad), "{} has the value {}", name, *bad);
  Fail("{} has the value {}, which is too large for {}; use --dtype f32", name, *bad,
       encoding.name);
}

}  // namespace

io::StoredTensor Encoded(const io::StoredTensor& tensor, ExportDType dtype,
                         const std::string& name) {
  const Encoding encoding = EncodingOf(dtype);
  if (tensor.dtype == encoding.name) return tensor;
  const auto read = [tensor, encoding, name](uint64_t offset, Bytes part) {
    const auto begin = static_cast<int64_t>(offset);
    const int64_t first = begin / encoding.block_bytes;
    const int64_t blocks = CeilDivide(begin + std::ssize(part), encoding.block_bytes) - first;
    const std::vector<float> values =
        tensor.ToFloats(first * encoding.block_size, blocks * encoding.block_size);
    RequireInRange(values, encoding, name);
    if (blocks * encoding.block_bytes == std::ssize(part)) return encoding.encode(values, part);
    std::vector<std::byte> bytes(blocks * encoding.block_bytes);
    encoding.encode(values, bytes);
    std::copy_n(bytes.begin() + begin % encoding.block_bytes, part.size(), part.begin());
  };
  const int64_t count =
      std::reduce(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
  const auto size = static_cast<uint64_t>(count / encoding.block_size * encoding.block_bytes);
  return {encoding.name, tensor.shape, {size, read}};
}

}  // namespace singa::hub
