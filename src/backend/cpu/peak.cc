// The rate of multiply-adds on values that never leave their registers.

#include <array>

#include "backend/cpu/cpu_backend.h"

namespace singa::cpu {
namespace {

// Enough independent chains to hide the latency, and few enough to stay in registers.
constexpr int kChains = 12;
constexpr int kRounds = 2'000'000;

/// Returns how many operations it has done.
template <typename Lanes>
[[gnu::always_inline]] inline double Spin() {
  constexpr int kWidth = sizeof(Lanes) / sizeof(float);
  // Volatile, so that the compiler can neither foresee the result nor drop it.
  volatile float opaque = 0.999F;
  const float factor = opaque;
  std::array<Lanes, kChains> chains;
  for (int i = 0; i < kChains; ++i) chains[i] = Lanes{} + static_cast<float>(i);
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll kChains
    for (Lanes& chain : chains) chain = chain * factor + factor;
  }
  Lanes sum{};
#pragma GCC unroll kChains
  for (const Lanes& chain : chains) sum += chain;
  for (int lane = 0; lane < kWidth; ++lane) opaque = sum[lane];
  return 2.0 * kWidth * kChains * kRounds;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] double SpinAvx512() {
  return Spin<float __attribute__((vector_size(64)))>();
}
[[gnu::target("avx2,fma")]] double SpinAvx2() {
  return Spin<float __attribute__((vector_size(32)))>();
}
#endif

double SpinWidest() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return SpinAvx512();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return SpinAvx2();
#endif
  return Spin<float __attribute__((vector_size(16)))>();
}

}  // namespace

std::optional<double> CpuBackend::MeasurePeak() {
  constexpr int kAttempts = 20;
  double best = 0;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double start = omp_get_wtime();
    double operations = 0;
#pragma omp parallel num_threads(team_.threads()) reduction(+ : operations)
    operations += SpinWidest();
    best = std::max(best, operations / (omp_get_wtime() - start));
  }
  return best;
}

}  // namespace singa::cpu
