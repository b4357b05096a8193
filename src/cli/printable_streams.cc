#include "cli/printable_streams.h"

#include <unistd.h>

#include <cstdio>
#include <new>
#include <string>

#include "core/printable.h"

namespace singa::cli {
namespace {

/// Stands in front of one of the C library's streams. It is never destroyed, as exit flushes
/// streams after it has destroyed all else.
struct Filter {
  std::FILE* target;
  std::string unfinished = {};
  bool escapes = true;

  bool Write(std::string_view bytes, bool last) {
    unfinished += bytes;
    const size_t ready = unfinished.size() - (last ? 0 : UnfinishedBytes(unfinished));
    const std::string_view whole(unfinished.data(), ready);
    const std::string text = escapes ? Printable(whole) : std::string(whole);
    unfinished.erase(0, ready);
    return std::fwrite(text.data(), 1, text.size(), target) == text.size() &&
           std::fflush(target) == 0;
  }
};

Filter* output_filter = nullptr;
[[gnu::used]] Filter* error_filter = nullptr;  // A leak checker must find it.

ssize_t WriteFiltered(void* filter, const char* bytes, size_t count) noexcept {
  try {
    return static_cast<Filter*>(filter)->Write({bytes, count}, false) ? static_cast<ssize_t>(count)
                                                                      : 0;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

Filter* PutFilterBefore(std::FILE*& stream, int buffering) {
  auto* const filter = new Filter{stream};
  std::FILE* const filtered = fopencookie(filter, "w", {.write = WriteFiltered});
  if (filtered == nullptr) throw std::bad_alloc();
  std::setvbuf(filtered, nullptr, buffering, 0);
  stream = filtered;
  return filter;
}

}  // namespace

void MakeStreamsPrintable() {
  output_filter = PutFilterBefore(stdout, isatty(STDOUT_FILENO) == 1 ? _IOLBF : _IOFBF);
  error_filter = PutFilterBefore(stderr, _IONBF);
}

void PassDataUnchanged() { output_filter->escapes = isatty(STDOUT_FILENO) == 1; }

bool FinishOutput() {
  return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 && output_filter->Write({}, true);
}

}  // namespace singa::cli
