#pragma once

// What a file may be before it is refused, set well above real use. docs/formats.md lists them.

#include <cstdint>
#include <string_view>

namespace singa::io {

/// The limit of the safetensors format itself.
inline constexpr uint64_t kMaxTensorHeaderBytes = 100'000'000;
inline constexpr uint64_t kMaxManifestBytes = uint64_t{16} << 20;
inline constexpr uint64_t kMaxImageFileBytes = uint64_t{1} << 30;
inline constexpr uint64_t kMaxRowBytes = uint64_t{64} << 20;
inline constexpr uint64_t kMaxColumns = uint64_t{1} << 20;
inline constexpr int kMaxJsonNesting = 64;

/// Whether arrays and objects stay within kMaxJsonNesting. Copying or printing parsed JSON
/// recurses, so deeper text could overflow the stack.
bool IsShallowJson(std::string_view text);

}  // namespace singa::io
