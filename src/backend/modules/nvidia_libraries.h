#pragma once

#include <string>

namespace singa {

inline constexpr const char* kNcclLibrary = "libnccl.so.2";

/// Opens a shared library for good, and returns its dlopen handle. If the system's loader cannot
/// find it, or a library that it needs, that one is also looked for in the CUDA toolkit and where
/// pip puts NVIDIA's packages. Throws InputError, naming the library that is missing.
void* OpenWithNvidiaLibraries(const std::string& library);

}  // namespace singa
