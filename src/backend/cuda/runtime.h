#pragma once

// Errors and ownership for the CUDA runtime's objects.

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

namespace singa::cuda {

/// Throws Error unless `status` is success. `doing` follows "while", as in "copying to the host".
void Check(cudaError_t status, const char* doing);

template <auto Destroy>
struct Destroyer {
  /// A failure has nowhere to go, and is normal once the GPU has faulted or the process is ending.
  void operator()(auto* handle) const { Destroy(handle); }
};

/// Owns a handle of one of NVIDIA's libraries.
template <typename Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// Frees it now, or when the last PinnedMemoryHold has gone.
void FreePinned(void* memory) noexcept;
using PinnedMemory = Owned<void*, FreePinned>;

/// While one lives, no pinned memory is freed. cudaFreeHost may wait for every GPU of the process,
/// and so for another worker's sum, which in turn waits for the caller's.
class PinnedMemoryHold {
 public:
  PinnedMemoryHold();
  PinnedMemoryHold(const PinnedMemoryHold&) = delete;
  PinnedMemoryHold& operator=(const PinnedMemoryHold&) = delete;
  ~PinnedMemoryHold();
};

// These make their object on the current device.
Stream MakeStream();
Event MakeEvent(bool timed = false);
PinnedMemory MakePinned(size_t bytes);

/// Makes a device the current one for a scope. It does not throw: if the device has failed, so will
/// the next call.
class DeviceScope {
 public:
  explicit DeviceScope(int index) noexcept;
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int restore_ = -1;
};

}  // namespace singa::cuda
