#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace singa::comm {

/// A failure as it travels to another process.
struct Failure {
  enum class Kind : uint8_t { kOther, kInput, kPeer, kRelayed };

  Kind kind = Kind::kOther;
  std::string message;

  static Failure Of(const std::exception_ptr& failure);
  std::string Serialize() const { return static_cast<char>(kind) + message; }
  static Failure Parse(std::string_view bytes);
  /// As another process should throw it.
  std::exception_ptr Relayed() const;
};

}  // namespace singa::comm
