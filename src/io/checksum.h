#pragma once

#include <fmt/core.h>
#include <xxhash.h>

#include <string>
#include <string_view>

namespace singa::io {

/// A chain of XXH64 hashes: each part is hashed with the hash so far, from 0, as its seed.
class Checksum {
 public:
  Checksum& Add(std::string_view part) {
    hash_ = XXH64(part.data(), part.size(), hash_);
    return *this;
  }

  /// Sixteen hexadecimal digits.
  std::string ToString() const { return fmt::format("{:016x}", hash_); }

 private:
  uint64_t hash_ = 0;
};

}  // namespace singa::io
