#include "ops/runtime/peak.h"

#include <algorithm>
#include <chrono>

#include "ops/kernels/matmul.h"
#include "ops/runtime/checks.h"

namespace singa::ops {

double MeasurePeak(const std::shared_ptr<Device>& device) {
  if (const std::optional<double> peak = device->backend().MeasurePeak()) return *peak;
  const DType dtype = device->keeps_bfloat16() ? DType::kBFloat16 : DType::kFloat32;
  // The products grow until one is long enough to hide its start.
  constexpr int64_t kLargest = 8192;
  constexpr double kLongEnough = 0.005;
  double best = 0;
  double seconds = 0;
  for (int64_t size = 128; size <= kLargest && seconds < kLongEnough; size *= 2) {
    const Tensor a = Tensor::Empty({size, size}, device, dtype);
    const Tensor c = Tensor::Empty({size, size}, device, dtype);
    Fill(a, 1);
    for (int attempt = 0; attempt < 3; ++attempt) {
      device->Synchronize();
      const auto start = std::chrono::steady_clock::now();
      MatMul(a, a.Transpose(), {c});
      device->Synchronize();
      seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      best = std::max(best, 2 * static_cast<double>(size * size * size) / seconds);
    }
  }
  return best;
}

}  // namespace singa::ops
