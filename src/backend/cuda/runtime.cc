#include "backend/cuda/runtime.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "core/check.h"

namespace singa::cuda {
namespace {

/// A thread that has never used CUDA also reports device 0, and going "back" to that device would
/// start a context there, and take its memory. Only the driver can tell the two cases apart.
bool ThreadHasContext() {
  using GetContext = int (*)(void**);
  static const auto get_context = [] {
    void* function = nullptr;
    cudaDriverEntryPointQueryResult result{};
    cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &function, 12000, cudaEnableDefault,
                                     &result);
    return reinterpret_cast<GetContext>(function);
  }();
  void* context = nullptr;
  return get_context != nullptr && get_context(&context) == 0 && context != nullptr;
}

struct HeldMemory {
  std::mutex mutex;  // Guards the rest.
  int holds = 0;
  std::vector<void*> blocks;
};

/// It is never destroyed, as a global object may own a device.
HeldMemory& Held() {
  static HeldMemory& held = *new HeldMemory();
  return held;
}

}  // namespace

void Check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or a later call would report it again.
  if (status == cudaErrorMemoryAllocation) {
    Fail<OutOfMemoryError>("CUDA ran out of memory while {}", doing);
  }
  Fail<Error>("CUDA failed while {}: {} ({}); `singa devices --self-test` may show where", doing,
              cudaGetErrorString(status), cudaGetErrorName(status));
}

Stream MakeStream() {
  cudaStream_t stream = nullptr;
  // Non-blocking, so that a host's use of the default stream neither waits nor spoils a recording.
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return Stream(stream);
}

Event MakeEvent(bool timed) {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
        "creating an event");
  return Event(event);
}

PinnedMemory MakePinned(size_t bytes) {
  void* memory = nullptr;
  Check(cudaMallocHost(&memory, std::max<size_t>(bytes, 1)), "pinning host memory");
  return PinnedMemory(memory);
}

void FreePinned(void* memory) noexcept {
  HeldMemory& held = Held();
  std::unique_lock lock(held.mutex);
  if (held.holds > 0) {
    held.blocks.push_back(memory);
    return;
  }
  lock.unlock();
  cudaFreeHost(memory);
}

PinnedMemoryHold::PinnedMemoryHold() {
  const std::scoped_lock lock(Held().mutex);
  ++Held().holds;
}

PinnedMemoryHold::~PinnedMemoryHold() {
  std::vector<void*> blocks;
  {
    const std::scoped_lock lock(Held().mutex);
    if (--Held().holds == 0) blocks.swap(Held().blocks);
  }
  for (void* const block : blocks) FreePinned(block);
}

DeviceScope::DeviceScope(int index) noexcept {
  int current = -1;
  if (ThreadHasContext()) cudaGetDevice(&current);
  if (current == index) return;
  cudaSetDevice(index);
  restore_ = current;
}

DeviceScope::~DeviceScope() {
  if (restore_ >= 0) cudaSetDevice(restore_);
}

}  // namespace singa::cuda
