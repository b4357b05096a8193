#include "backend/cuda/teardown.h"

#include <exception>
#include <thread>
#include <utility>

namespace singa::cuda {

std::shared_ptr<Teardown> Teardown::Share() {
  static std::mutex mutex;
  static std::weak_ptr<Teardown> current;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Teardown> teardown = current.lock();
  if (!teardown) current = teardown = std::make_shared<Teardown>();
  return teardown;
}

Teardown::~Teardown() {
  const auto deadline = std::chrono::steady_clock::now() + kDeadline;
  for (const std::future<void>& end : ends_) end.wait_until(deadline);
}

void Teardown::Start(int device, ncclResult_t (*end)(ncclComm_t), ncclComm_t comm) noexcept {
  const auto work = [=] {
    const DeviceScope scope(device);
    end(comm);
  };
  try {
    std::packaged_task<void()> task(work);
    const std::scoped_lock lock(mutex_);
    ends_.push_back(task.get_future());
    std::thread(std::move(task)).detach();
  } catch (const std::exception&) {
    work();  // Better to wait here than to leave the kernels running.
  }
}

}  // namespace singa::cuda
