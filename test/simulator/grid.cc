#include "simulator/grid.h"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <array>
#include <bit>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "simulator/api.h"

namespace singa::simulator {

Position position;

namespace {

namespace context = boost::context;

constexpr unsigned kWarpSize = 32;
constexpr size_t kStackBytes = 128 << 10;

uint3 Unflatten(uint64_t index, const dim3& size) {
  if (index < size.x) return {static_cast<unsigned>(index), 0, 0};
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

/// A fiber takes one unstarted thread after another, and stays with one only if that has to wait.
/// So a kernel that never waits runs on a single fiber. Fibers are kept from launch to launch.
class Grid {
 public:
  void Run(dim3 grid_size, dim3 block_size, const std::function<void()>& thread) {
    position.grid_size = grid_size;
    position.block_size = block_size;
    thread_ = &thread;
    blocks_ = uint64_t{grid_size.x} * grid_size.y * grid_size.z;
    threads_ = block_size.x * block_size.y * block_size.z;
    reversed_ = !reversed_;
    next_block_ = 0;
    StartBlock();
    SwitchTo(IdleFiber());
    if (!failure_.empty()) Abandon();
  }

  void Barrier(int line) {
    if (at_barrier_ != 0 && line != barrier_line_) {
      GiveUp(fmt::format("threads are at two barriers, on lines {} and {}", barrier_line_, line));
    }
    barrier_line_ = line;
    parked_[Rank()] = current_;
    if (++at_barrier_ == threads_) {
      at_barrier_ = 0;
      ready_.assign(parked_.rend() - threads_, parked_.rend());
    }
    Wait();
  }

  uint64_t ShuffleXor(unsigned members, uint64_t value, int lane_mask, int width, int line) {
    const auto segment = static_cast<unsigned>(width);
    if (members != ~0U || segment > kWarpSize || !std::has_single_bit(segment)) {
      GiveUp(
          fmt::format("the shuffle on line {} has mask {:#x} and width {}", line, members, width));
    }
    const unsigned lane = index_ % kWarpSize;
    Warp& warp = warps_[index_ / kWarpSize];
    // The last lane goes straight on to the next shuffle, before the others have read this one.
    auto& values = warp.values[warp.round % 2];
    values[lane] = value;
    shuffle_line_ = line;
    if (warp.waiting.size() == kWarpSize - 1) {
      ++warp.round;
      ready_.insert(ready_.end(), warp.waiting.rbegin(), warp.waiting.rend());
      warp.waiting.clear();
    } else {
      warp.waiting.push_back(current_);
      Wait();
    }
    const unsigned source = lane ^ (lane_mask % kWarpSize);
    return source > (lane | (segment - 1)) ? value : values[source];
  }

 private:
  using Fiber = context::fiber;

  struct Warp {
    std::array<std::array<uint64_t, kWarpSize>, 2> values{};
    std::vector<Fiber*> waiting;
    unsigned round = 0;
  };

  /// The running thread's place in this launch's order.
  unsigned Rank() const { return reversed_ ? threads_ - 1 - index_ : index_; }

  void StartBlock() {
    const uint64_t rank = next_block_++;
    position.block = Unflatten(reversed_ ? blocks_ - 1 - rank : rank, position.grid_size);
    started_ = 0;
    ended_ = 0;
  }

  void SwitchTo(Fiber* next) {
    if (next == current_) return;
    previous_ = std::exchange(current_, next);
    Fiber suspended = std::move(*next).resume();
    *previous_ = std::move(suspended);
  }

  Fiber* IdleFiber() { return idle_.empty() ? NewFiber() : Pop(idle_); }

  Fiber* NewFiber() {
    // With all stacks starting at one offset in their pages, they would share a few cache lines.
    const size_t stagger = fibers_.size() * 320 % 4096;
    const auto start = [this, stagger](Fiber&& suspended) -> Fiber {
      *previous_ = std::move(suspended);
      *static_cast<volatile char*>(__builtin_alloca(stagger + 1)) = 0;
      while (true) TakeThreads();
    };
    fibers_.push_back(std::make_unique<Fiber>(
        std::allocator_arg, context::protected_fixedsize_stack(kStackBytes), start));
    return fibers_.back().get();
  }

  static Fiber* Pop(std::vector<Fiber*>& fibers) {
    Fiber* last = fibers.back();
    fibers.pop_back();
    return last;
  }

  /// Runs unstarted threads while there is no older one to resume, then idles until it is needed.
  [[gnu::noinline]] void TakeThreads() {
    while (ready_.empty() && started_ < threads_) {
      index_ = reversed_ ? threads_ - 1 - started_ : started_;
      ++started_;
      position.thread = Unflatten(index_, position.block_size);
      (*thread_)();
      if (++ended_ == threads_ && next_block_ < blocks_) StartBlock();
    }
    if (ready_.empty() && ended_ < threads_) Deadlock();
    idle_.push_back(current_);
    SwitchTo(ready_.empty() ? &host_ : Pop(ready_));
  }

  /// Lets other threads run until one of them has made this one ready.
  void Wait() {
    const unsigned index = index_;
    const uint3 thread = position.thread;
    if (ready_.empty() && started_ == threads_) Deadlock();
    SwitchTo(ready_.empty() ? IdleFiber() : Pop(ready_));
    index_ = index;
    position.thread = thread;
  }

  [[gnu::cold]] void Deadlock() {
    const unsigned shuffling = threads_ - ended_ - at_barrier_;
    GiveUp(shuffling != 0
               ? fmt::format("{} threads wait for lanes that never shuffle, near line {}",
                             shuffling, shuffle_line_)
               : fmt::format("{} of {} threads ended without reaching the barrier on line {}",
                             ended_, threads_, barrier_line_));
  }

  /// Goes back to the host, never to be resumed.
  [[gnu::cold]] void GiveUp(std::string failure) {
    failure_ = std::move(failure);
    SwitchTo(&host_);
  }

  [[noreturn]] void Abandon() {
    idle_.clear();
    ready_.clear();
    fibers_.clear();
    warps_ = {};
    at_barrier_ = 0;
    Refuse(cudaErrorLaunchFailure, "in block ({}, {}, {}), {}", position.block.x, position.block.y,
           position.block.z, std::exchange(failure_, ""));
  }

  Fiber host_;
  Fiber* current_ = &host_;
  Fiber* previous_ = nullptr;
  std::vector<std::unique_ptr<Fiber>> fibers_;
  std::vector<Fiber*> idle_;
  std::vector<Fiber*> ready_;  ///< The last runs first.

  const std::function<void()>* thread_ = nullptr;
  bool reversed_ = true;
  uint64_t blocks_ = 0;
  uint64_t next_block_ = 0;
  unsigned threads_ = 0;  ///< In a block.
  unsigned started_ = 0;
  unsigned ended_ = 0;
  unsigned index_ = 0;  ///< Of the running thread, in its block.

  std::array<Fiber*, 1024> parked_{};  ///< At the barrier, by rank.
  unsigned at_barrier_ = 0;
  int barrier_line_ = 0;
  std::array<Warp, 32> warps_;
  int shuffle_line_ = 0;
  std::string failure_;
};

}  // namespace

void RunGrid(dim3 grid_size, dim3 block_size, const std::function<void()>& thread) {
  Global<Grid>().Run(grid_size, block_size, thread);
}

void Barrier(int line) { Global<Grid>().Barrier(line); }

uint64_t ShuffleXor(unsigned members, uint64_t value, int lane_mask, int width, int line) {
  return Global<Grid>().ShuffleXor(members, value, lane_mask, width, line);
}

}  // namespace singa::simulator
