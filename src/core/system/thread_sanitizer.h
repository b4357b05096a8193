#pragma once

// What ThreadSanitizer cannot see for itself. Without it, these do nothing.

#include <cstddef>

#ifdef __SANITIZE_THREAD__
extern "C" {
void AnnotateHappensBefore(const char* file, int line, const volatile void* token);
void AnnotateHappensAfter(const char* file, int line, const volatile void* token);
void AnnotateBenignRaceSized(const char* file, int line, const volatile void* memory, size_t bytes,
                             const char* reason);
}
#endif

namespace singa::thread_sanitizer {

/// A library that is not instrumented orders all before this call before what follows a Received of
/// the same address.
inline void Sending([[maybe_unused]] const void* token) {
#ifdef __SANITIZE_THREAD__
  AnnotateHappensBefore(__FILE__, __LINE__, token);
#endif
}

inline void Received([[maybe_unused]] const void* token) {
#ifdef __SANITIZE_THREAD__
  AnnotateHappensAfter(__FILE__, __LINE__, token);
#endif
}

inline void RacesOnPurpose([[maybe_unused]] const void* memory, [[maybe_unused]] size_t bytes) {
#ifdef __SANITIZE_THREAD__
  AnnotateBenignRaceSized(__FILE__, __LINE__, memory, bytes, "shared without locks");
#endif
}

}  // namespace singa::thread_sanitizer
