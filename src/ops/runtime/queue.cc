#include "ops/runtime/queue.h"

#include "ops/runtime/backend.h"

namespace singa::ops {

std::unique_ptr<Readback> Readback::Make(Device& device, size_t bytes) {
  return device.backend().MakeReadback(bytes);
}

std::unique_ptr<RecordedWork> RecordedWork::Make(Device& device,
                                                 const std::function<void()>& work) {
  return device.backend().Record(work);
}

}  // namespace singa::ops
