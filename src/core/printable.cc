#include "core/printable.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace singa {
namespace {

constexpr size_t kLongestCharacter = 4;

/// 0 for ASCII, 1 within a character, and otherwise the length of the character that it starts.
size_t LeadingOnes(char byte) { return std::countl_one(static_cast<uint8_t>(byte)); }

struct Character {
  uint32_t code = 0;
  size_t length = 0;  ///< 0 if the bytes are not UTF-8.
};

Character FirstOf(std::string_view bytes) {
  const size_t length = LeadingOnes(bytes.front());
  uint32_t code = static_cast<uint8_t>(bytes.front()) & (0x7FU >> length);
  if (length == 0) return {code, 1};
  if (length == 1 || length > std::min(kLongestCharacter, bytes.size())) return {};
  for (const char byte : bytes.substr(1, length - 1)) {
    if (LeadingOnes(byte) != 1) return {};
    code = code << 6 | (static_cast<uint8_t>(byte) & 0x3FU);
  }
  constexpr std::array<uint32_t, 3> kLeast = {0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeast[length - 2] || code > 0x10FFFF || surrogate) return {};
  return {code, length};
}

bool IsControl(uint32_t code) { return code < 0x20 || (code >= 0x7F && code < 0xA0); }

}  // namespace

std::string Printable(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const auto [code, length] = FirstOf(bytes);
    if (length == 0) {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(bytes.front()));
    } else if (IsControl(code) && code != '\t' && code != '\n' && !bytes.starts_with("\r\n")) {
      text += fmt::format("\\u{:04x}", code);
    } else {
      text += bytes.substr(0, length);
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

size_t UnfinishedBytes(std::string_view bytes) {
  if (bytes.ends_with('\r')) return 1;
  for (size_t count = 1; count < kLongestCharacter && count <= bytes.size(); ++count) {
    const size_t length = LeadingOnes(bytes[bytes.size() - count]);
    if (length != 1) return length > count ? count : 0;
  }
  return 0;
}

}  // namespace singa
