#include "backend/cpu/thread_pool.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <tuple>
#include <utility>

#include "backend/cpu/gemm/buffers.h"

namespace singa::cpu {
namespace {

/// Covers the gaps between a step's kernels. Waking a thread that sleeps takes about as long.
constexpr std::chrono::microseconds kSpinTime{150};
constexpr int kPausesPerYield = 32;

/// Set in a helper, in a caller while it shares a loop, and in a thread that is ending.
thread_local bool works_alone = false;

struct OwnPool {
  ~OwnPool() { works_alone = true; }

  std::unique_ptr<ThreadPool> pool;
};
thread_local OwnPool own;

/// For a child after fork. It has none of the helpers, so it can neither use nor join them.
void AbandonPool() { std::ignore = own.pool.release(); }

void Pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/// Under OMP_PROC_BIND or OMP_PLACES, OpenMP binds the main thread to one place as it is loaded. A
/// helper would inherit that, so it takes all the places instead.
void LeaveInheritedPlace() {
  cpu_set_t cores{};
  std::array<int, CPU_SETSIZE> ids{};
  for (int place = 0; place < omp_get_num_places(); ++place) {
    const int count = omp_get_place_num_procs(place);
    if (count > CPU_SETSIZE) return;
    omp_get_place_proc_ids(place, ids.data());
    for (int i = 0; i < count; ++i) CPU_SET(ids[i], &cores);
  }
  if (CPU_COUNT(&cores) > 0) sched_setaffinity(0, sizeof(cores), &cores);
}

}  // namespace

void ThreadPool::Counter::Add(uint64_t amount) {
  value_ += amount;
  if (sleepers_ == 0) return;
  mutex_.lock();  // A sleeper that has read the old value holds this until it can be woken.
  mutex_.unlock();
  grown_.notify_all();
}

void ThreadPool::Counter::WaitUntil(uint64_t target) {
  if (value_ >= target) return;
  const auto bedtime = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < kPausesPerYield; ++i) {
      if (value_ >= target) return;
      Pause();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < bedtime);
  std::unique_lock lock(mutex_);
  ++sleepers_;
  grown_.wait(lock, [&] { return value_ >= target; });
  --sleepers_;
}

ThreadPool::~ThreadPool() {
  closing_ = true;
  posted_.Add(1);
  for (Helper& helper : helpers_) helper.thread.join();
}

void ThreadPool::RunLoop(int parts, Loop loop) {
  if (works_alone || parts <= 1) {
    for (int part = 0; part < parts; ++part) loop.call(loop.work, part);
    return;
  }
  if (!own.pool) {
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, AbandonPool);
    own.pool = std::make_unique<ThreadPool>();
    OwnPackingBuffers();
  }
  own.pool->Grow(parts - 1);
  own.pool->Share(parts, loop);
}

void ThreadPool::Grow(int helpers) {
  while (can_grow_ && std::ssize(helpers_) < helpers) {
    Helper& helper = helpers_.emplace_back();
    try {
      helper.thread = std::thread(&ThreadPool::Serve, this, std::ref(helper),
                                  static_cast<int>(helpers_.size()));
    } catch (const std::exception&) {  // A limit on threads or memory. The results stay the same.
      helpers_.pop_back();
      can_grow_ = false;
    }
  }
  started_.WaitUntil(helpers_.size());  // So that no later step allocates.
}

void ThreadPool::Share(int parts, Loop loop) {
  const int offers = std::min(parts - 1, static_cast<int>(helpers_.size()));
  uint64_t target = finished_.value() + offers;
  loop_ = loop;
  for (int i = 0; i < offers; ++i) helpers_[i].offered.store(true, std::memory_order_release);
  posted_.Add(1);

  works_alone = true;
  RunPart(0);
  for (int part = offers + 1; part < parts; ++part) RunPart(part);
  for (int i = offers; i-- > 0;) {
    if (!helpers_[i].offered || !helpers_[i].offered.exchange(false)) continue;
    RunPart(i + 1);
    --target;
  }
  works_alone = false;
  finished_.WaitUntil(target);
  if (!failed_) return;
  failed_ = false;
  std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::Serve(Helper& self, int part) {
  works_alone = true;
  LeaveInheritedPlace();
  OwnPackingBuffers();
  started_.Add(1);
  for (;;) {
    const uint64_t seen = posted_.value();
    if (closing_) return;
    if (self.offered.exchange(false)) {
      RunPart(part);
      finished_.Add(1);
    }
    posted_.WaitUntil(seen + 1);
  }
}

void ThreadPool::RunPart(int part) noexcept {
  try {
    loop_.call(loop_.work, part);
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

}  // namespace singa::cpu
