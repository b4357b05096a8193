#include "singa/core/worker_thread.h"

#include <utility>

#include "core/check.h"

namespace singa {

WorkerThread::WorkerThread(std::shared_ptr<Device> device, Body body, Hooks hooks)
    : device_(std::move(device)), body_(std::move(body)), hooks_(std::move(hooks)) {
  Require(device_ != nullptr && body_ != nullptr, "a worker thread needs a device and a body");
}

WorkerThread::~WorkerThread() {
  try {
    Stop();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a destructor has nobody to tell.
  }
}

void WorkerThread::Start() {
  Require<Error>(!thread_.joinable(), "the worker thread of {} has already started",
                 device_->name());
  cancelled_ = false;
  if (hooks_.before_start) hooks_.before_start();
  thread_ = std::thread(&WorkerThread::Run, this);
}

void WorkerThread::Run() {
  try {
    device_->BindThread();
    body_(*this);
    device_->Synchronize();
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void WorkerThread::Join() {
  if (thread_.joinable()) thread_.join();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void WorkerThread::Stop() {
  if (!thread_.joinable()) return;
  Cancel();
  try {
    if (hooks_.before_stop) hooks_.before_stop();
  } catch (...) {
    Join();
    throw;
  }
  Join();
}

}  // namespace singa
