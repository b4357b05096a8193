#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace singa {

/// A thread that runs numbered tasks in their order, while its owner goes on.
class SerialExecutor {
 public:
  /// `run` gets each task's number, from 0.
  explicit SerialExecutor(std::function<void(size_t)> run);
  SerialExecutor(const SerialExecutor&) = delete;
  SerialExecutor& operator=(const SerialExecutor&) = delete;
  /// Waits for the one that is running, and drops the others.
  ~SerialExecutor();

  void Add();
  /// Waits for all of them. Throws what one threw, and none runs after that.
  void Finish() { FinishAllBut(0); }
  /// The same without waiting for so many of the last.
  void FinishAllBut(size_t last);

 private:
  void Serve();

  const std::function<void(size_t)> run_;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  size_t added_ = 0;
  size_t done_ = 0;
  bool closing_ = false;
  std::exception_ptr failure_;

  std::thread thread_;
};

}  // namespace singa
