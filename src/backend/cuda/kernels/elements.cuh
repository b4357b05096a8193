#pragma once

// Loading and storing float32 or bfloat16 elements, several at a time. Arithmetic is in float32.

#include <cuda_bf16.h>

#include <bit>
#include <cstdint>
#include <type_traits>

#include "singa/core/error.h"
#include "singa/core/tensor.h"

namespace singa::cuda {

using BFloat16 = __nv_bfloat16;

/// N neighbours, which one instruction moves. Their address must be a multiple of their size.
/// `Of(value)` is the pack of `value(0)`, `value(1)`, ...
template <typename T, int N>
struct alignas(sizeof(T) * N) Pack {
  T values[N];

  __device__ float operator[](int i) const { return static_cast<float>(values[i]); }

  template <typename Function>
  __device__ static Pack Of(const Function& value) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < N; ++i) pack.values[i] = static_cast<T>(value(i));
    return pack;
  }
};

/// As an array of bfloat16, each element would take a whole register.
template <int N>
  requires(N % 2 == 0)
struct alignas(sizeof(BFloat16) * N) Pack<BFloat16, N> {
  uint32_t pairs[N / 2];

  __device__ float operator[](int i) const {
    return std::bit_cast<float>(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xFFFF0000);
  }

  template <typename Function>
  __device__ static Pack Of(const Function& value) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      const float low = value(i);
      const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, value(i + 1));
      pack.pairs[i / 2] = pair.x | uint32_t{pair.y} << 16;
    }
    return pack;
  }
};

template <int N, typename T>
__device__ Pack<T, N> LoadPack(const T* first) {
  return *reinterpret_cast<const Pack<T, N>*>(first);
}

/// Stores `value(0)`, `value(1)`, ...
template <int N, typename T, typename Function>
__device__ void StorePack(T* first, const Function& value) {
  *reinterpret_cast<Pack<T, N>*>(first) = Pack<T, N>::Of(value);
}

/// Whether a pack of `count` elements can start at the tensor's first. An undefined one fits.
inline bool FitsPacks(const Tensor& tensor, int count) {
  return reinterpret_cast<uintptr_t>(tensor.address()) % (count * SizeOf(tensor.dtype())) == 0;
}

/// The elements of T in the widest load, of 16 bytes.
template <typename T>
inline constexpr int kFullPack = 16 / sizeof(T);

/// Returns `function.template operator()<T>()` with BFloat16 or float for T.
template <typename Function>
auto WithElementType(DType dtype, const Function& function) {
  if (dtype == DType::kBFloat16) return function.template operator()<BFloat16>();
  return function.template operator()<float>();
}

/// Calls `function.template operator()<N>()` with the widest N for `dtype` for which `fits(N)`, or
/// else with 1.
template <typename Function, typename Fits>
void WithWidestPack(DType dtype, const Function& function, const Fits& fits) {
  if (dtype == DType::kBFloat16 && fits(kFullPack<BFloat16>)) {
    function.template operator()<kFullPack<BFloat16>>();
  } else if (fits(kFullPack<float>)) {
    function.template operator()<kFullPack<float>>();
  } else {
    function.template operator()<1>();
  }
}

/// Null for an undefined tensor. Throws InputError if it holds another type.
template <typename T>
T* ElementsOf(const Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  if constexpr (std::is_same_v<T, BFloat16>) {
    if (tensor.dtype() != DType::kBFloat16) throw InputError("a tensor must hold bfloat16 here");
    return static_cast<T*>(tensor.address());
  } else {
    return tensor.device_data<T>();
  }
}

/// A sink of floats, which may be empty.
struct ParamSink {
  float* values;
  bool adds;

  explicit ParamSink(const Sink& sink = {})
      : values(ElementsOf<float>(sink.tensor)), adds(sink.adds()) {}
  __device__ void Put(int64_t at, double value) const {
    if (values != nullptr) values[at] = (adds ? values[at] : 0) + static_cast<float>(value);
  }
};

/// The elements of a tensor of either type. All threads take the same branch, so one kernel serves
/// every mix of types for next to nothing.
class Reals {
 public:
  /// Throws InputError for a tensor of integers.
  explicit Reals(const Tensor& tensor, Write write = Write::kOverwrite)
      : narrow_(tensor.dtype() == DType::kBFloat16),
        adds_(write == Write::kAdd),
        address_(narrow_ ? tensor.address() : tensor.device_data()) {}
  explicit Reals(const Sink& sink) : Reals(sink.tensor, sink.write) {}

  template <int N>
  __device__ Pack<float, N> Load(int64_t at) const {
    if (!narrow_) return LoadPack<N>(static_cast<const float*>(address_) + at);
    const auto pack = LoadPack<N>(static_cast<const BFloat16*>(address_) + at);
    return Pack<float, N>::Of([&](int i) { return pack[i]; });
  }
  __device__ float operator[](int64_t at) const { return Load<1>(at)[0]; }

  /// Stores `value(0)`, `value(1)`, ..., or adds them if this is a sink that adds.
  template <int N, typename Function>
  __device__ void Put(int64_t at, const Function& value) const {
    auto result = Pack<float, N>::Of(value);
    if (adds_) {
      const auto before = Load<N>(at);
      result = Pack<float, N>::Of([&](int i) { return before[i] + result[i]; });
    }
    const auto element = [&](int i) { return result[i]; };
    if (narrow_) {
      StorePack<N>(static_cast<BFloat16*>(address_) + at, element);
    } else {
      StorePack<N>(static_cast<float*>(address_) + at, element);
    }
  }
  __device__ void Put(int64_t at, float value) const {
    Put<1>(at, [=](int) { return value; });
  }

 private:
  bool narrow_, adds_;
  void* address_;
};

}  // namespace singa::cuda
