#pragma once

// The environment variables that shape the simulated machine. Each is read whenever it is needed,
// so a test may change it. A value that makes no sense ends the process with a message.

#include <cstddef>
#include <cstdint>

namespace singa::simulator {

/// SINGA_SIMULATOR_FAULT, spelt in snake case.
enum class Fault : uint8_t {
  kNone,
  kNoDriver,
  kOldDriver,           ///< CUDA 12.4's.
  kNoCapture,           ///< Running cuDNN or cuBLAS invalidates a capture.
  kNoHeuristics,        ///< cuBLASLt finds no algorithm.
  kWrongGemm,           ///< Matrix products are 5% too large.
  kCrashConvolution,    ///< A convolution leaves a sticky cudaErrorIllegalAddress.
  kRacyEngines,         ///< The nondeterministic cuDNN engine is the first and the fastest.
  kLossyRelu,           ///< cuBLASLt's ReLU turns NaN into 0.
  kIgnoredBeta,         ///< cuDNN's tensor-core engines always overwrite their result.
  kRefusedConvolution,  ///< Every cuDNN engine refuses to run.
  kNoNccl,              ///< NCCL is not installed.
  kIdle,  ///< Kernels and libraries compute nothing, so that jobs of any size end soon.
};
Fault InjectedFault();

/// SINGA_SIMULATOR_SCHEDULE, spelt in lower case: what runs when the host waits.
enum class Schedule : uint8_t {
  kMixed,  ///< One of the others, drawn for each wait from a fixed seed. The default.
  kLate,   ///< Only what the wait needs.
  kEager,  ///< Before each step of that, all that the other streams are free to run.
};
Schedule ChosenSchedule();

/// SINGA_SIMULATOR_CAPABILITY, as in 75 for compute capability 7.5. It is 90 by default.
int Capability();

/// SINGA_SIMULATOR_GPUS, 2 by default.
int GpuCount();

/// SINGA_SIMULATOR_NETWORK_FAILS_AFTER: how many all-reduces an NCCL group completes. The next one
/// never ends, and every rank gets the asynchronous error ncclRemoteError. No limit by default.
int SumsBeforeNetworkFails();

/// SINGA_SIMULATOR_MULTIPROCESSORS. The default is 3, so that grid-stride loops really loop.
int MultiprocessorCount();

/// SINGA_SIMULATOR_MEMORY_MB as bytes, for each GPU. 80 GiB by default.
size_t MemorySize();

}  // namespace singa::simulator
