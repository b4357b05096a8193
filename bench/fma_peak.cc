// Prints this CPU's float32 multiply-add peak in GFLOP/s, on as many threads as OpenMP is given.

#include <omp.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

// Enough independent chains to hide the latency, and few enough to stay in registers.
constexpr int kChains = 12;
constexpr int kRounds = 20'000'000;

// Volatile, so that the compiler can neither foresee the result nor drop it.
volatile float factor = 0.999F;
volatile float sink = 0;

float Spin() {
  const float a = factor;
  std::array<Vector, kChains> chains{};
  for (int i = 0; i < kChains; ++i) chains[i] += static_cast<float>(i);
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Vector& chain : chains) chain = chain * a + a;
  }
  Vector sum{};
  for (const Vector& chain : chains) sum += chain;
  float total = 0;
  for (int lane = 0; lane < kLanes; ++lane) total += sum[lane];
  return total;
}

}  // namespace

int main() {
  double best = 0;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double start = omp_get_wtime();
    float total = 0;
#pragma omp parallel reduction(+ : total)
    total += Spin();
    sink = total;
    const double flops = 2.0 * kLanes * kChains * kRounds * omp_get_max_threads();
    best = std::max(best, flops / (omp_get_wtime() - start) / 1e9);
  }
  std::printf("%.1f\n", best);
}
