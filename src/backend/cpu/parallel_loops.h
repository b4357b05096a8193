#pragma once

// How the CPU back end's loops get their threads and their instruction set.

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <cstdint>

#include "backend/cpu/instruction_set.h"
#include "backend/cpu/thread_pool.h"

namespace singa::cpu {

/// One thread's share of a loop.
struct Part {
  int64_t begin;
  int64_t end;
  int index;  ///< Below ParallelLoops::threads(), for picking a scratch buffer.
};

/// For a scope, takes subnormal numbers for zero. An updater's state decays into them wherever a
/// gradient stays 0, and many CPUs are a hundred times slower on them.
class ScopedFlushToZero {
#ifdef __x86_64__
 public:
  ScopedFlushToZero() { _mm_setcsr(before_ | kFlushResults | kFlushOperands); }
  ScopedFlushToZero(const ScopedFlushToZero&) = delete;
  ScopedFlushToZero& operator=(const ScopedFlushToZero&) = delete;
  ~ScopedFlushToZero() { _mm_setcsr(before_); }

 private:
  static constexpr unsigned kFlushResults = 0x8000;
  static constexpr unsigned kFlushOperands = 0x40;
  unsigned before_ = _mm_getcsr();
#endif
};

/// Runs loops on a fixed number of threads. How a loop is split depends only on its size and that
/// number, never on timing or on which thread does a part, so results repeat.
class ParallelLoops {
 public:
  ParallelLoops(int threads, InstructionSet set) : threads_(threads), set_(set) {}

  int threads() const { return threads_; }
  InstructionSet set() const { return set_; }
  /// Whether our products and convolutions can stand in for the libraries'.
  bool wide() const { return set_ != InstructionSet::kBaseline; }

  /// How many parts For makes of `count` items that each cost about `cost` simple operations.
  int Parts(int64_t count, int64_t cost) const {
    const int64_t worthwhile = std::min(count, count * cost / kWorthAThread);
    return static_cast<int>(std::clamp<int64_t>(worthwhile, 1, threads_));
  }

  /// Calls `body(Part)` for each part of [0, count). The body, with all that it calls inline, is
  /// compiled once per instruction set.
  template <typename Body>
  void For(int64_t count, int64_t cost, const Body& body) const {
    const int parts = Parts(count, cost);
    if (parts == 1) {
      Run(body, {0, count, 0});
      return;
    }
    ThreadPool::Run(parts, [&](int index) {
      Run(body, {count * index / parts, count * (index + 1) / parts, index});
    });
  }

  /// Calls `body(index)` for each of so many parts, which are no more than the threads.
  template <typename Body>
  void Each(int64_t parts, const Body& body) const {
    For(parts, kWorthAThread, [body](Part part) { body(part.index); });
  }

 private:
  static constexpr int64_t kWorthAThread = 16384;

  template <typename Body>
  void Run(const Body& body, Part part) const {
    [[maybe_unused]] const ScopedFlushToZero flush;
    if (set_ == InstructionSet::kAvx512) {
      RunAvx512(body, part);
    } else if (wide()) {
      RunAvx2(body, part);
    } else {
      RunBaseline(body, part);
    }
  }

  int threads_;
  InstructionSet set_;
};

/// Calls `body` with std::true_type or std::false_type, so that a loop can be compiled for each.
template <typename Body>
void WithConstant(bool flag, const Body& body) {
  if (flag) {
    body(std::true_type{});
  } else {
    body(std::false_type{});
  }
}

/// Stores `value` in `target`, or adds it.
inline void Put(bool add, float& target, float value) { target = add ? target + value : value; }

}  // namespace singa::cpu
