#include "io/memory_budget.h"

#include <utility>

#include "core/check.h"
#include "core/system/peak_memory.h"
#include "core/system/resource_limits.h"
#include "core/text.h"

namespace singa::io {
namespace {

size_t& Limit() {
  thread_local size_t limit = UsableMemoryBytes();
  return limit;
}

}  // namespace

size_t MemoryLeft() {
  constexpr size_t kProgramBytes = size_t{16} << 20;  // Its code, and what no reader asks for.
  return Limit() - std::min(Limit(), OwnRssBytes() + kProgramBytes);
}

void RequireMemory(std::string_view source, size_t bytes) {
  constexpr size_t kTooFewToAskFor = size_t{1} << 20;
  if (bytes < kTooFewToAskFor || bytes <= MemoryLeft()) return;
  Fail<OutOfMemoryError>(
      "{}: reading it takes more than the {} of memory that {}; use a part of it or more memory, "
      "or train all the same with --overcommit",
      source, FormatBytes(Limit()),
      Limit() < PhysicalMemoryBytes() ? "its container allows" : "this machine has");
}

ScopedMemoryLimit::ScopedMemoryLimit(size_t bytes) : before_(std::exchange(Limit(), bytes)) {}
ScopedMemoryLimit::~ScopedMemoryLimit() { Limit() = before_; }

}  // namespace singa::io
