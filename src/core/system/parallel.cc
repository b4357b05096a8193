#include "core/system/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace singa {

void ParallelFor(int64_t count, int threads, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  std::mutex mutex;  // Guards these two.
  int64_t failed_at = count;
  std::exception_ptr failure;
  const auto serve = [&] {
    for (int64_t i = 0; (i = next++) < count;) {
      try {
        work(i);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(mutex);
        if (i < failed_at) failure = std::current_exception();
        failed_at = std::min(failed_at, i);
      }
    }
  };
  std::vector<std::jthread> helpers(std::max<int64_t>(0, std::min<int64_t>(threads, count) - 1));
  for (std::jthread& helper : helpers) helper = std::jthread(serve);
  serve();
  helpers.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace singa
