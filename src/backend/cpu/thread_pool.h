#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

namespace singa::cpu {

/// The helper threads of one calling thread, which are started when they are first needed.
///
/// Part i of a loop is offered to helper i, whose cache then holds the same data in every step. The
/// caller does part 0, and then every part that its helper has not yet taken. So nobody waits for a
/// thread that the system is not running, and a loop also ends if a helper could not be started.
/// A thread without work yields its core for a moment, and then sleeps.
///
/// OpenMP's pool would not do. How long its threads spin can only be set before the program starts,
/// it ends the process if it cannot start a thread, and it hangs in a child after fork.
class ThreadPool {
 public:
  /// Calls `work(index)` for each index below `parts`, and returns once all calls have. Throws what
  /// one of them threw. Within such a call, a further loop runs on that thread alone.
  template <typename Work>
  static void Run(int parts, const Work& work) {
    RunLoop(parts, {&work, [](const void* erased, int index) {
                      (*static_cast<const Work*>(erased))(index);
                    }});
  }

  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

 private:
  static constexpr size_t kCacheLine = 64;

  struct Loop {
    const void* work = nullptr;
    void (*call)(const void* work, int index) = nullptr;
  };

  /// A count that only grows, and that threads can wait for.
  class alignas(kCacheLine) Counter {
   public:
    uint64_t value() const { return value_; }
    void Add(uint64_t amount);
    void WaitUntil(uint64_t target);

   private:
    std::atomic<uint64_t> value_ = 0;
    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable grown_;
  };

  struct alignas(kCacheLine) Helper {
    std::atomic<bool> offered = false;  ///< Whoever clears it does the part.
    std::thread thread;
  };

  static void RunLoop(int parts, Loop loop);
  void Grow(int helpers);
  void Share(int parts, Loop loop);
  void Serve(Helper& self, int part);
  void RunPart(int part) noexcept;

  std::deque<Helper> helpers_;
  bool can_grow_ = true;
  Loop loop_;  // Written only while no part is on offer or running.
  std::atomic<bool> closing_ = false;
  std::atomic<bool> failed_ = false;  // Whoever sets it writes failure_.
  std::exception_ptr failure_;
  Counter started_;   // Helpers.
  Counter posted_;    // Loops.
  Counter finished_;  // Parts that helpers have done.
};

}  // namespace singa::cpu
