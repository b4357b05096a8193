#include "train/exchange/serial_executor.h"

namespace singa {

SerialExecutor::SerialExecutor(std::function<void(size_t)> run)
    : run_(std::move(run)), thread_(&SerialExecutor::Serve, this) {}

SerialExecutor::~SerialExecutor() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void SerialExecutor::Add() {
  {
    const std::scoped_lock lock(mutex_);
    ++added_;
  }
  changed_.notify_all();
}

void SerialExecutor::FinishAllBut(size_t last) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return done_ + last >= added_ || failure_; });
  if (failure_) std::rethrow_exception(failure_);
}

void SerialExecutor::Serve() {
  std::unique_lock lock(mutex_);
  while (!failure_) {
    changed_.wait(lock, [this] { return done_ < added_ || closing_; });
    if (closing_) return;
    const size_t number = done_;
    lock.unlock();
    std::exception_ptr failure;
    try {
      run_(number);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    ++done_;
    changed_.notify_all();
  }
}

}  // namespace singa
