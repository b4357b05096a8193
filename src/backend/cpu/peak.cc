// The rate of multiply-adds on values that never leave their registers.

#include <array>
#include <atomic>
#include <chrono>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/vector.h"

namespace singa::cpu {
namespace {

// Enough independent chains to hide the latency, and few enough to stay in registers.
constexpr int kChains = 12;
constexpr int kRounds = 2'000'000;

/// Returns how many operations it has done.
template <typename Lanes>
[[gnu::always_inline]] inline double Spin() {
  constexpr int kWidth = kLanesOf<Lanes>;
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

double SpinWidest(InstructionSet set) {
  double operations = 0;
  if (set == InstructionSet::kAvx512) {
    RunAvx512([&] { operations = Spin<LongVector>(); });
  } else if (set == InstructionSet::kAvx2) {
    RunAvx2([&] { operations = Spin<Vector>(); });
  } else {
    operations = Spin<float __attribute__((vector_size(16)))>();
  }
  return operations;
}

}  // namespace

std::optional<double> CpuBackend::MeasurePeak() {
  constexpr int kAttempts = 20;
  const InstructionSet set = BestInstructionSet();
  double best = 0;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    std::atomic<double> operations = 0;
    ThreadPool::Run(loops_.threads(), [&](int /*part*/) { operations += SpinWidest(set); });
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, operations / time.count());
  }
  return best;
}

}  // namespace singa::cpu
