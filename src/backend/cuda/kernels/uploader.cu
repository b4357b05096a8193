#include <algorithm>
#include <bit>
#include <cstring>

#include "backend/cuda/kernels/kernel.cuh"
#include "backend/cuda/uploader.h"

namespace singa::cuda {
namespace {

constexpr size_t kMaxSlotBytes = size_t{32} << 20;

struct Payload {
  uint8_t bytes[1024];
};

__global__ void StorePayload(const __grid_constant__ Payload payload, int64_t count,
                             uint8_t* memory) {
  for (const int64_t i : GridRange(count)) memory[i] = payload.bytes[i];
}

}  // namespace

Uploader::Uploader(const Context& context) : context_(context) {
  const Queue::Turn turn(*context_.queue);
  side_stream_ = MakeStream();
  for (Slot& slot : slots_) {
    slot.arrived = MakeEvent();
    slot.consumed = MakeEvent();
  }
}

void Uploader::Upload(void* memory, const void* host, size_t bytes) {
  if (bytes == 0) return;
  const Queue::Turn turn(*context_.queue);
  cudaStream_t stream = turn.LiveStream("a copy from the host");
  auto* const target = static_cast<uint8_t*>(memory);
  if (bytes <= sizeof(Payload)) {
    Payload payload{};
    std::memcpy(payload.bytes, host, bytes);
    Launch(*context_.queue, StorePayload, {1, kBlockThreads}, payload, static_cast<int64_t>(bytes),
           target);
    return;
  }
  Reserve(std::bit_ceil(std::min(bytes, kMaxSlotBytes)));
  for (size_t done = 0; done < bytes; done += slot_bytes_) {
    Stage(stream, target + done, static_cast<const uint8_t*>(host) + done,
          std::min(slot_bytes_, bytes - done));
  }
}

void Uploader::Reserve(size_t bytes) {
  if (bytes <= slot_bytes_) return;
  // The second stream is outside the queue's order, so neither the old blocks nor the new may be in
  // use.
  context_.queue->Synchronize();
  for (Slot& slot : slots_) {
    slot.host = MakePinned(bytes);
    slot.device = Block(context_.pool, bytes);
  }
  slot_bytes_ = bytes;
}

void Uploader::Stage(cudaStream_t queue, void* memory, const void* host, size_t bytes) {
  const auto check = [](cudaError_t status) { Check(status, "copying from the host"); };
  const Slot& slot = slots_[next_++ % slots_.size()];
  check(cudaEventSynchronize(slot.consumed.get()));
  std::memcpy(slot.host.get(), host, bytes);
  check(cudaMemcpyAsync(slot.device.get(), slot.host.get(), bytes, cudaMemcpyHostToDevice,
                        side_stream_.get()));
  check(cudaEventRecord(slot.arrived.get(), side_stream_.get()));
  check(cudaStreamWaitEvent(queue, slot.arrived.get(), 0));
  check(cudaMemcpyAsync(memory, slot.device.get(), bytes, cudaMemcpyDeviceToDevice, queue));
  check(cudaEventRecord(slot.consumed.get(), queue));
}

}  // namespace singa::cuda
