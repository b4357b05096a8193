#include "train/exchange/gradient_codec.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "core/bfloat16.h"

namespace singa {
namespace {

struct Entry {
  uint32_t place;
  float value;
};

// A code may lie at any address.
template <typename T>
T Load(std::span<const std::byte> code, size_t index) {
  T value;
  std::memcpy(&value, code.data() + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void Store(std::span<std::byte> code, size_t index, T value) {
  std::memcpy(code.data() + index * sizeof(T), &value, sizeof(T));
}

}  // namespace

size_t GradientCodec::EncodedBytes(size_t elements) const {
  if (kind_ == ClusterProto::kNone) return elements * sizeof(float);
  if (kind_ == ClusterProto::kBF16) return elements * sizeof(uint16_t);
  return static_cast<size_t>(std::ceil(ratio_ * static_cast<double>(elements))) * sizeof(Entry);
}

void GradientCodec::Encode(std::span<const float> gradient, std::span<float> residual,
                           std::span<std::byte> code) {
  if (kind_ == ClusterProto::kNone) {
    std::ranges::copy(std::as_bytes(gradient), code.begin());
  } else if (kind_ == ClusterProto::kBF16) {
#pragma omp simd
    for (size_t i = 0; i < gradient.size(); ++i) Store(code, i, ToBFloat16(gradient[i]));
  } else {
    // The bits of a magnitude sort as it does, with NaN on top. The place settles ties.
    ranking_.resize(gradient.size());
    for (size_t i = 0; i < gradient.size(); ++i) {
      residual[i] += gradient[i];
      ranking_[i] = uint64_t{std::bit_cast<uint32_t>(std::fabs(residual[i]))} << 32 | i;
    }
    const size_t count = code.size() / sizeof(Entry);
    std::ranges::nth_element(ranking_, ranking_.begin() + static_cast<ptrdiff_t>(count),
                             std::greater());
    for (size_t i = 0; i < count; ++i) {
      const auto place = static_cast<uint32_t>(ranking_[i]);
      Store(code, i, Entry{place, std::exchange(residual[place], 0.0F)});
    }
  }
}

bool GradientCodec::Fits(std::span<const std::byte> code, size_t elements) const {
  if (code.size() != EncodedBytes(elements)) return false;
  for (size_t i = 0; kind_ == ClusterProto::kTopK && i < code.size() / sizeof(Entry); ++i) {
    if (Load<Entry>(code, i).place >= elements) return false;
  }
  return true;
}

void GradientCodec::AddTo(std::span<float> sum, std::span<const std::byte> code) const {
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not look inside OpenMP's loops.
  if (kind_ == ClusterProto::kNone) {
#pragma omp simd
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += Load<float>(code, i);
  } else if (kind_ == ClusterProto::kBF16) {
#pragma omp simd
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += FromBFloat16(Load<uint16_t>(code, i));
  } else {
    for (size_t i = 0; i < code.size() / sizeof(Entry); ++i) {
      const auto entry = Load<Entry>(code, i);
      sum[entry.place] += entry.value;
    }
  }
}

}  // namespace singa
