// SentencePiece's precompiled character map. In base64, it has the size of a trie in bytes, the
// trie as darts-clone's double array, and the replacements, each ended by a NUL. The numbers have
// 32 bits and are little-endian.

#include <optional>

#include "core/check.h"
#include "data/text/tokenizer/normalizer.h"
#include "data/text/tokenizer/unicode.h"

namespace singa::data::tokenization {
namespace {

std::string ReadBase64(const Component& field) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string_view text = field.Text();
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) field.Refuse("it must be base64");
    bits = bits << 6 | static_cast<uint32_t>(value);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

class CharacterMap {
 public:
  explicit CharacterMap(const Component& field) {
    const std::string bytes = ReadBase64(field);
    const auto number = [&](size_t index) {
      uint32_t value = 0;
      for (size_t at = 4; at-- > 0;)
        value = value << 8 | static_cast<uint8_t>(bytes[4 * index + at]);
      return value;
    };
    const size_t size = bytes.size() < 4 ? 0 : number(0);
    if (size == 0 || size % 4 != 0 || size > bytes.size() - 4)
      field.Refuse("it is damaged: its trie is not of the size that it states");
    for (size_t index = 1; index <= size / 4; ++index) units_.push_back(number(index));
    replacements_ = bytes.substr(4 + size);
    if (ValidUtf8Length(replacements_) < replacements_.size() ||
        !(replacements_.empty() || replacements_.ends_with('\0')))
      field.Refuse("it is damaged: its replacements are cut off, or are not UTF-8");
  }

  /// SentencePiece replaces the longest key at each place. The tokenizers library, and so this,
  /// replaces a short grapheme as a whole, and a long one character by character.
  std::string operator()(const Piece& piece, size_t most) const {
    constexpr size_t kLongestWhole = 5;
    std::string result;
    result.reserve(piece.text.size());
    for (std::string_view rest = piece.text; !rest.empty();) {
      std::string_view grapheme = rest.substr(0, GraphemeLength(rest));
      rest.remove_prefix(grapheme.size());
      if (const auto whole = grapheme.size() <= kLongestWhole ? Find(grapheme) : std::nullopt) {
        result += *whole;
        grapheme = {};
      }
      while (!grapheme.empty() && result.size() <= most) {
        const std::string_view character = grapheme.substr(0, FirstCharacter(grapheme).length);
        result += Find(character).value_or(character);
        grapheme.remove_prefix(character.size());
      }
      Require(result.size() <= most, "the tokenizer's replacements make a text far too long");
    }
    return result;
  }

 private:
  static constexpr const char* kDamaged = "the tokenizer's precompiled_charsmap is damaged";

  /// The replacement of the shortest key that `text` starts with.
  std::optional<std::string_view> Find(std::string_view text) const {
    constexpr uint32_t kIsValue = 1U << 31;
    constexpr uint32_t kEndsKey = 1U << 8;
    uint32_t node = OffsetOf(units_.front());
    for (const char each : text) {
      const auto byte = static_cast<uint8_t>(each);
      if (byte == 0) break;
      const uint32_t unit = Unit(node ^ byte);
      if ((unit & (kIsValue | 0xFF)) != byte) break;
      node ^= byte ^ OffsetOf(unit);
      if ((unit & kEndsKey) != 0) return ReplacementAt(Unit(node) & ~kIsValue);
    }
    return std::nullopt;
  }

  /// Bit 9 says that the offset counts blocks of 256 units.
  static uint32_t OffsetOf(uint32_t unit) { return unit >> 10 << ((unit & 1U << 9) != 0 ? 8 : 0); }

  uint32_t Unit(size_t index) const {
    Require(index < units_.size(), "{}: it points outside its trie", kDamaged);
    return units_[index];
  }

  std::string_view ReplacementAt(size_t at) const {
    Require(at < replacements_.size() && StartsCharacter(replacements_[at]),
            "{}: it points to no replacement", kDamaged);
    return &replacements_[at];
  }

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace

Normalizer::Step ReadPrecompiledNormalizer(const Component& step) {
  return CharacterMap(step["precompiled_charsmap"]);
}

}  // namespace singa::data::tokenization
