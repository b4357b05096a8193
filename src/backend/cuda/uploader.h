#pragma once

#include <array>

#include "backend/cuda/context.h"

namespace singa::cuda {

/// Copies from the host in queue order, without waiting for the queue.
///
/// The destination may be in use until the queue gets to the copy. So the bytes go ahead, through
/// pinned memory and on a stream of their own, to a slot on the device, while earlier work runs.
/// The queue only has to move them from there. A few bytes travel as a kernel's argument instead.
class Uploader {
 public:
  explicit Uploader(const Context& context);
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader() { context_.queue->Drain(); }

  void Upload(void* memory, const void* host, size_t bytes);

 private:
  struct Slot {
    PinnedMemory host;
    Block device;
    Event arrived, consumed;
  };

  void Reserve(size_t bytes);
  void Stage(cudaStream_t queue, void* memory, const void* host, size_t bytes);

  const Context& context_;
  // The queue's Turn guards what follows.
  Stream side_stream_;
  std::array<Slot, 4> slots_;
  size_t slot_bytes_ = 0;
  size_t next_ = 0;
};

}  // namespace singa::cuda
