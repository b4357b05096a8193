#pragma once

// One binary serves every CPU: a kernel is compiled once per instruction set, and chosen at run
// time.

#include <cstdint>

/// Compiles a function, with all that it calls inline, for an instruction set.
#ifdef __x86_64__
#define SINGA_KERNEL_FOR(features) [[gnu::flatten, gnu::noinline, gnu::target(features)]]
#else
#define SINGA_KERNEL_FOR(features) [[gnu::flatten, gnu::noinline]]
#endif

#define SINGA_AVX512 "avx2,fma,avx512f,avx512vl,avx512dq,avx512bw"

namespace singa::cpu {

/// Each includes those before it.
enum class InstructionSet : uint8_t { kBaseline, kAvx2, kAvx512 };

/// This CPU's. ONEDNN_MAX_CPU_ISA lowers it, for our kernels as for oneDNN's.
InstructionSet BestInstructionSet();
/// Whether it also multiplies four bytes in each lane of that set's vectors.
bool HasVnni(InstructionSet set);
/// Whether AVX-512 multiplies bfloat16 faster than floats on it. Intel's takes twice as long.
bool HasFastBFloat16();

// These take the body by value: the compiler then knows that no store can change what it captured.

template <typename Body, typename... Arguments>
[[gnu::flatten, gnu::noinline]] void RunBaseline(Body body, Arguments... arguments) {
  body(arguments...);
}

template <typename Body, typename... Arguments>
SINGA_KERNEL_FOR("avx2,fma")
void RunAvx2(Body body, Arguments... arguments) {
  body(arguments...);
}

template <typename Body, typename... Arguments>
SINGA_KERNEL_FOR(SINGA_AVX512)
void RunAvx512(Body body, Arguments... arguments) {
  body(arguments...);
}

}  // namespace singa::cpu
