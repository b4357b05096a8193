#pragma once

// The pages behind device memory. Touching them is a segmentation fault unless an OpenPages lives.

#include <cstddef>

namespace singa::simulator {

/// A range above this size gets a mapping of its own, which costs no memory until it is written.
constexpr size_t kHugeBytes = size_t{256} << 20;

/// Returns `bytes`, a multiple of 256, aligned to 256. No OpenPages may be alive.
std::byte* TakePages(size_t bytes);
void ReturnPages(std::byte* begin, size_t bytes);

/// Whether `pointer` is where device memory is, was or may be.
bool IsDeviceAddress(const void* pointer);

/// For a scope, lets the process read and write device memory. Scopes do not nest.
class OpenPages {
 public:
  OpenPages();
  OpenPages(const OpenPages&) = delete;
  OpenPages& operator=(const OpenPages&) = delete;
  ~OpenPages();
};

}  // namespace singa::simulator
