#pragma once

// The system kills a process that outgrows its container, so readers of data ask before they grow.

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace singa::io {

/// Returns how many more bytes this process may take while it reads data on this thread.
size_t MemoryLeft();

/// Throws OutOfMemoryError, which names the file `source`, unless `bytes` more fit.
void RequireMemory(std::string_view source, size_t bytes);

/// Makes room in a vector or a string for `size` elements, at least doubling it. Throws as
/// RequireMemory does.
template <typename Container>
void Reserve(std::string_view source, Container& container, size_t size) {
  if (size <= container.capacity()) return;
  const size_t capacity = std::max(size, 2 * container.capacity());
  RequireMemory(source, (capacity - container.size()) * sizeof(container[0]));
  container.reserve(capacity);
}

/// For containers that grow by small steps. It throws as RequireMemory does, and seldom asks.
class GrowthBudget {
 public:
  void Spend(std::string_view source, size_t bytes) {
    constexpr size_t kLeastAdvance = size_t{1} << 20;
    spent_ += bytes;
    if (spent_ <= granted_) return;
    const size_t advance = std::max({kLeastAdvance, spent_ / 4, bytes});
    RequireMemory(source, advance);
    granted_ = spent_ + advance / 2;
  }

 private:
  size_t spent_ = 0;
  size_t granted_ = size_t{1} << 16;  // Asking takes longer than reading a few rows.
};

/// While it lives, the readers on this thread heed another limit than that of the machine or its
/// container.
class ScopedMemoryLimit {
 public:
  explicit ScopedMemoryLimit(size_t bytes);
  ScopedMemoryLimit(const ScopedMemoryLimit&) = delete;
  ScopedMemoryLimit& operator=(const ScopedMemoryLimit&) = delete;
  ~ScopedMemoryLimit();

 private:
  size_t before_;
};

}  // namespace singa::io
