#pragma once

// The simulator's cudaLaunchKernelEx.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <type_traits>
#include <utility>

namespace singa::simulator {

/// What can be checked about a kernel's argument.
struct Argument {
  size_t bytes;
  size_t alignment;
  const void* pointer;  ///< Its value if it is a pointer. Pointers inside structs are not seen.
};

template <typename T>
Argument Inspect(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>, "a kernel's arguments are copied as bytes");
  const void* pointer = nullptr;
  if constexpr (std::is_pointer_v<T>) pointer = static_cast<const void*>(value);
  return {sizeof(T), alignof(T), pointer};  // NOLINT(bugprone-sizeof-expression)
}

/// Checks the launch's limits and pointers, and submits a grid whose threads each call `thread`.
cudaError_t SubmitKernel(const cudaLaunchConfig_t& config,
                         std::initializer_list<Argument> arguments, std::function<void()> thread);

template <typename... Parameters, typename... Arguments>
cudaError_t LaunchKernel(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                         Arguments&&... arguments) {
  return [&](Parameters... frozen) {
    return SubmitKernel(*config, {Inspect(frozen)...}, [kernel, frozen...] { kernel(frozen...); });
  }(std::forward<Arguments>(arguments)...);
}

}  // namespace singa::simulator
