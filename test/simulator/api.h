#pragma once

// What every replaced function shares: one lock, the way to refuse a call, and handles.
// All other code in the simulator runs with that lock held. Only a wait for another thread's
// work lets go of it (see queue.h).

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

#include "simulator/counters.h"

namespace singa::simulator {

/// The one T of this module. It is never destroyed, as the host's own destructors may still call.
template <typename T>
T& Global() {
  static T& instance = *new T();
  return instance;
}

inline Counters& Count() { return Global<Counters>(); }

/// Thrown to end a call with `status`. It never leaves the simulator.
template <typename Status>
struct Refusal {
  Status status;
  std::string reason;  ///< Empty when the caller is not to blame.
};

/// Ends the call for a cause that is no misuse, such as a full memory, and prints nothing.
template <typename Status>
[[noreturn]] void Fail(Status status) {
  throw Refusal<Status>{status, ""};
}

template <typename Status, typename... Args>
[[noreturn]] void Refuse(Status status, fmt::format_string<Args...> reason, Args&&... args) {
  throw Refusal<Status>{status, fmt::format(reason, std::forward<Args>(args)...)};
}

template <typename Status, typename... Args>
void Require(bool holds, Status status, fmt::format_string<Args...> reason, Args&&... args) {
  if (!holds) Refuse(status, reason, std::forward<Args>(args)...);
}

/// Prints and counts a misuse. Does nothing if `reason` is empty.
void Report(const char* call, const std::string& reason);

/// What the libraries remember for each host thread.
struct HostThread {
  int device = 0;
  bool has_context = false;  ///< Once it has set a device, or used the default one.
  cudaError_t last_error = cudaSuccess;
  std::array<char, 256> last_reason{};  ///< No std::string: calls may follow its destructor.
};
HostThread& ThisThread();

/// Runs the body of a library's function. A rule of the runtime that it breaks, about memory or
/// streams, ends it with `runtime_failure`.
template <typename Status, typename Body>
Status ServeLibrary(const char* call, Status runtime_failure, const Body& body) {
  const std::scoped_lock lock(Global<std::mutex>());
  try {
    body();
    return Status{};
  } catch (const Refusal<Status>& refusal) {
    Report(call, refusal.reason);
    return refusal.status;
  } catch (const Refusal<cudaError_t>& refusal) {
    Report(call, refusal.reason);
    return runtime_failure;
  }
}

/// Runs the body of a runtime function, and keeps a failure for cudaGetLastError.
template <typename Body>
cudaError_t Serve(const char* call, const Body& body) {
  const std::scoped_lock lock(Global<std::mutex>());
  try {
    body();
    return cudaSuccess;
  } catch (const Refusal<cudaError_t>& refusal) {
    Report(call, refusal.reason);
    if (refusal.status != cudaErrorNotReady) ThisThread().last_error = refusal.status;
    return refusal.status;
  }
}

/// A value that no handle of any kind has had, so that stale and mixed-up handles are noticed.
uintptr_t NewHandleValue();

/// The objects behind one kind of opaque handle. An unknown handle is refused with `Unknown`.
template <typename Handle, typename Object, auto Unknown>
class Handles {
 public:
  Handle Add(Object object) {
    const auto handle = std::bit_cast<Handle>(NewHandleValue());
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  Object& Get(Handle handle, const char* what) {
    const auto found = objects_.find(handle);
    Require(found != objects_.end(), Unknown, "the {} was never created, or is destroyed", what);
    return found->second;
  }

  void Remove(Handle handle, const char* what) {
    Get(handle, what);
    objects_.erase(handle);
  }

 private:
  std::unordered_map<Handle, Object> objects_;
};

inline bool IsAligned(const void* pointer, size_t bytes) {
  return std::bit_cast<uintptr_t>(pointer) % bytes == 0;
}

}  // namespace singa::simulator
