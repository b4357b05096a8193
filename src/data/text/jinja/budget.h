#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>

namespace singa::data::jinja {

/// The memory of one rendering, and the limits on its work. What is allocated from it stays until
/// it is destroyed. Going beyond a limit throws InputError.
class Budget final : public std::pmr::memory_resource {
 public:
  /// The limits grow with `input_bytes`, so that a long chat is no fault.
  explicit Budget(size_t input_bytes);

  void Step(size_t steps = 1) {
    steps_ += steps;
    if (steps_ > most_steps_) RefuseSteps();
  }
  /// Counts a pass over that many bytes.
  void Scan(size_t bytes) { Step(1 + bytes / 4); }
  void RequireOutput(size_t bytes) const;

  /// One level of recursion, and one step.
  class Level {
   public:
    explicit Level(Budget& budget) : budget_(budget) {
      budget.Step();
      if (++budget.depth_ > kMaxDepth) RefuseDepth();
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --budget_.depth_; }

   private:
    Budget& budget_;
  };

 private:
  static constexpr int kMaxDepth = 256;

  [[noreturn]] void RefuseSteps() const;
  [[noreturn]] static void RefuseDepth();
  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void*, size_t, size_t) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::pmr::monotonic_buffer_resource arena_;
  size_t most_steps_, most_bytes_, most_output_;
  size_t steps_ = 0, bytes_ = 0;
  int depth_ = 0;
};

}  // namespace singa::data::jinja
