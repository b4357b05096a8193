#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <thread>

#include "singa/core/device.h"
#include "singa/core/export.h"

namespace singa {

/// The thread that drives one device. Only its owner calls Start, Join and Stop.
class SINGA_API WorkerThread {
 public:
  /// Long work should look at `cancelled()` now and then.
  using Body = std::function<void(const WorkerThread&)>;

  /// Both run on the owner's thread, and may be empty.
  struct Hooks {
    std::function<void()> before_start = {};
    /// Runs once the flag is set: the place to wake a body that waits for something.
    std::function<void()> before_stop = {};
  };

  WorkerThread(std::shared_ptr<Device> device, Body body, Hooks hooks);
  WorkerThread(std::shared_ptr<Device> device, Body body)
      : WorkerThread(std::move(device), std::move(body), {}) {}
  WorkerThread(const WorkerThread&) = delete;
  WorkerThread& operator=(const WorkerThread&) = delete;
  /// Stops the thread. An exception that nobody has collected is dropped.
  ~WorkerThread();

  /// Runs the body on a new thread that is bound to the device. Throws Error if the last one has
  /// not been joined or stopped.
  void Start();
  /// Waits for the body and for the work that it queued, and throws what either threw. Does nothing
  /// without a Start.
  void Join();
  /// Sets the flag, calls the hook, and joins.
  void Stop();

  /// Any thread may set and read the flag. Start clears it.
  void Cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }
  const std::shared_ptr<Device>& device() const { return device_; }

 private:
  void Run();

  const std::shared_ptr<Device> device_;
  const Body body_;
  const Hooks hooks_;
  std::atomic<bool> cancelled_ = false;
  std::exception_ptr failure_;  // The thread's, until it is joined.
  std::thread thread_;
};

}  // namespace singa
