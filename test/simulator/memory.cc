// The runtime's calls that allocate, copy and fill memory.

#include <cstring>
#include <utility>
#include <vector>

#include "simulator/address_space.h"
#include "simulator/api.h"
#include "simulator/blocks.h"
#include "simulator/device.h"
#include "simulator/knobs.h"
#include "simulator/stream.h"

namespace singa::simulator {
namespace {

void* AllocateNow(size_t bytes, bool pinned) {
  const int device = DeviceToAllocateOn();
  return bytes == 0 ? nullptr : Allocate(bytes, device, pinned);
}

/// Like the real calls, this waits for the work that might use the block.
void FreeNow(const void* pointer, bool pinned) {
  if (pointer == nullptr) return;
  ForbidWhileCapturing();
  const Block* found = FindBlock(pointer);
  if (found == nullptr || found->begin != pointer || found->pinned != pinned) {
    Refuse(cudaErrorInvalidValue, "{} is not the start of a live block of {} memory", pointer,
           pinned ? "pinned" : "device");
  }
  const Block block = *found;
  if (pinned) {
    DrainAllDevices();
  } else {
    Drain(block.device);
  }
  Free(block);
  FailIfCrashed(block.device);
}

bool IsPageable(const void* pointer) {
  return FindBlock(pointer) == nullptr && !IsDeviceAddress(pointer);
}

/// Between devices, one end is enough to be on the stream's.
void AllowPeers(Use& target, Use& source, int device) {
  const Block* block = FindBlock(target.begin);
  (block != nullptr && block->device == device ? source : target).place = Place::kAnyDevice;
}

Work Copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, const Stream& stream) {
  Require(to != nullptr && from != nullptr, cudaErrorInvalidValue, "a pointer is null");
  Use target{"the destination", to, bytes};
  Use source{"the source", from, bytes};
  Require(!Overlap(target, source), cudaErrorInvalidValue, "source and destination overlap");
  Work work{.name = "a copy", .run = [=] { std::memcpy(to, from, bytes); }};
  if (kind == cudaMemcpyDeviceToDevice) {
    AllowPeers(target, source, stream.device());
    work.uses = {target, source};
    return work;
  }
  const bool upload = kind == cudaMemcpyHostToDevice;
  Use& host = upload ? source : target;
  host.place = Place::kPinned;
  work.uses = {upload ? target : source};
  if (!IsPageable(host.begin)) {
    work.uses.push_back(host);
    return work;
  }
  ForbidIn(stream.point, cudaErrorStreamCaptureUnsupported,
           "a copy to or from pageable memory must not be captured");
  // A pageable source is staged before the call returns. For a pageable destination, CUDA only says
  // that the call might block, so here it does not.
  if (upload) {
    CheckUse(target, stream.device());  // Before a wrong size is used to read the source.
    const auto* first = static_cast<const std::byte*>(from);
    work.run = [to, staged = std::vector(first, first + bytes)] {
      std::memcpy(to, staged.data(), staged.size());
    };
  }
  return work;
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return Serve(__func__, [&] { *pointer = AllocateNow(bytes, false); });
}

cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return Serve(__func__, [&] { *pointer = AllocateNow(bytes, true); });
}

cudaError_t cudaFree(void* pointer) {
  return Serve(__func__, [&] { FreeNow(pointer, false); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return Serve(__func__, [&] { FreeNow(pointer, true); });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Serve(__func__, [&] {
    *free = FreeBytes(WorkingDevice());
    *total = MemorySize();
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return Serve(__func__, [&] {
    WorkingDevice();
    const Block* block = FindBlock(pointer);
    void* address = const_cast<void*>(pointer);
    if (block == nullptr || pointer == block->begin + block->bytes) {
      *attributes = {cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, address};
    } else if (block->pinned) {
      *attributes = {cudaMemoryTypeHost, block->device, address, address};
    } else {
      *attributes = {cudaMemoryTypeDevice, block->device, address, nullptr};
    }
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t handle) {
  return Serve(__func__, [&] {
    Require(kind >= cudaMemcpyHostToDevice && kind <= cudaMemcpyDeviceToDevice,
            cudaErrorInvalidMemcpyDirection, "the kind {} is not modelled", int{kind});
    const Stream& stream = UsableStream(handle);
    if (bytes != 0) Submit(handle, Copy(to, from, bytes, kind, stream));
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t handle) {
  return Serve(__func__, [&] {
    UsableStream(handle);
    if (bytes == 0) return;
    Submit(handle,
           {"a fill", {{"the destination", to, bytes}}, [=] { std::memset(to, value, bytes); }});
  });
}

}  // extern "C"
}  // namespace singa::simulator
