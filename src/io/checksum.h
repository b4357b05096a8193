#pragma once

#include <fmt/core.h>
#include <xxhash.h>

#include <memory>
#include <new>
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

  /// The same for a part that `produce(add)` gives piece by piece, by calling `add(piece)`.
  template <typename Produce>
  void AddInPieces(const Produce& produce) {
    const std::unique_ptr<XXH64_state_t, decltype(&XXH64_freeState)> state(XXH64_createState(),
                                                                           XXH64_freeState);
    if (!state) throw std::bad_alloc();
    XXH64_reset(state.get(), hash_);
    produce([&](std::string_view piece) { XXH64_update(state.get(), piece.data(), piece.size()); });
    hash_ = XXH64_digest(state.get());
  }

  /// Sixteen hexadecimal digits.
  std::string ToString() const { return fmt::format("{:016x}", hash_); }

 private:
  uint64_t hash_ = 0;
};

}  // namespace singa::io
