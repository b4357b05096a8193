#pragma once

// What a test can learn from a simulated module. Needs no CUDA header.

#include <cstdint>

namespace singa::simulator {

/// Totals over all threads and devices since the module was loaded. Launches and products count the
/// host's accepted calls outside a capture, so replaying a graph adds to `graph_launches` alone.
struct Counters {
  int64_t kernel_launches;
  int64_t graph_launches;
  int64_t stream_waits;  ///< Calls of cudaStreamSynchronize.
  int64_t event_waits;   ///< Calls of cudaEventSynchronize.
  int64_t device_allocations;
  int64_t pinned_allocations;
  int64_t live_blocks;  ///< Device and pinned blocks that are not yet freed.
  int64_t lt_matmuls;
  int64_t plain_gemms;
  int64_t float_products;      ///< Those of both kinds whose factors are float32.
  int64_t unaligned_products;  ///< Those in bfloat16 that are large, and too misaligned for tensor
                               ///< cores.
  int64_t attention_passes;
  int64_t attention_plans, attention_refusals;  ///< How the real cuDNN has answered.
  int64_t graph_nodes;  ///< Of the graphs that were launched: their kernels, products and copies.
  int64_t convolution_plans;  ///< Execution plans that were finalized.
  int64_t tensor_core_plans;  ///< Those of the real cuDNN's that use tensor cores.
  int64_t all_reduces;        ///< Those that ran, replayed ones too, counted once for each rank.
  int64_t live_communicators;
  /// Misuses, each explained on stderr. Injected faults and lack of memory are not among them.
  int64_t refusals;
  int current_device;  ///< Not a total: that of the calling thread.
};

/// Look it up with dlsym: each module has counters of its own.
extern "C" [[gnu::visibility("default")]] Counters SingaSimulatorCounters();

}  // namespace singa::simulator
