#include "data/text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <vector>

namespace singa::data::tokenization {
namespace {

bool IsAscii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

utf8proc_ssize_t ReadCharacter(std::string_view bytes, int32_t& code) {
  return utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), &code);
}

bool IsWhiteSpace(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

/// The tokenizers library normalizes by Unicode 9, so it neither moves nor changes the characters
/// that came later. These ranges have those for which that matters. They also have U+11A7, which
/// combines with nothing, and which utf8proc 2.8 loses after a syllable.
bool IsLeftAlone(int32_t code) {
  using Range = std::pair<int32_t, int32_t>;
  static constexpr auto kRanges = std::to_array<Range>(
      {{0x7FD, 0x7FD},     {0x897, 0x89F},     {0x8CA, 0x8D3},     {0x9FE, 0x9FE},
       {0xC3C, 0xC3C},     {0xD3B, 0xD3C},     {0xEBA, 0xEBA},     {0x11A7, 0x11A7},
       {0x1715, 0x1715},   {0x1ABF, 0x1AFF},   {0x1DF6, 0x1DFA},   {0x32FF, 0x32FF},
       {0xA7F1, 0xA7F4},   {0xA82C, 0xA82C},   {0xAB69, 0xAB69},   {0x105C0, 0x105FF},
       {0x10780, 0x107BF}, {0x10D00, 0x10D8F}, {0x10E80, 0x10FFF}, {0x11070, 0x11070},
       {0x1133B, 0x1133B}, {0x11380, 0x113FF}, {0x1145E, 0x1145E}, {0x11800, 0x1184F},
       {0x11900, 0x11AAF}, {0x11D00, 0x11FFF}, {0x16100, 0x1613F}, {0x16D40, 0x16D7F},
       {0x16FF0, 0x16FF1}, {0x1CC00, 0x1CEBF}, {0x1E030, 0x1E7FF}, {0x1F16C, 0x1F16C},
       {0x1FBF0, 0x1FBF9}});
  const auto range = std::ranges::lower_bound(kRanges, code, {}, &Range::second);
  return range != kRanges.end() && range->first <= code;
}

int CombiningClass(int32_t code) { return utf8proc_get_property(code)->combining_class; }

/// Orders them by combining class, and keeps the order within a class.
void SortMarks(std::span<int32_t> marks) {
  std::vector<std::tuple<int, size_t, int32_t>> keys;
  keys.reserve(marks.size());
  for (const int32_t mark : marks) keys.emplace_back(CombiningClass(mark), keys.size(), mark);
  std::ranges::sort(keys);
  for (size_t at = 0; at < marks.size(); ++at) marks[at] = std::get<2>(keys[at]);
}

/// Collects decomposed characters, and writes them in a normal form. utf8proc's own function for a
/// whole text sorts marks in quadratic time.
class NormalFormWriter {
 public:
  NormalFormWriter(NormalForm form, std::string& text) : form_(form), text_(text) {}

  void Add(int32_t code) {
    if (IsLeftAlone(code)) {
      Flush();
      AppendCharacter(code, text_);
      return;
    }
    std::array<int32_t, 32> parts;  // The longest decomposition has 18.
    const auto options = static_cast<utf8proc_option_t>(
        UTF8PROC_DECOMPOSE | (form_.compatibility ? UTF8PROC_COMPAT : 0));
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
    codes_.insert(codes_.end(), parts.begin(), parts.begin() + count);
  }

  void Flush() {
    for (auto marks = codes_.begin(); marks != codes_.end();) {
      marks = std::find_if(marks, codes_.end(), CombiningClass);
      const auto end = std::find_if_not(marks, codes_.end(), CombiningClass);
      if (end - marks > 1) SortMarks({marks, end});
      marks = end;
    }
    if (form_.composed) {
      const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
      codes_.resize(utf8proc_normalize_utf32(codes_.data(), std::ssize(codes_), options));
    }
    for (const int32_t code : codes_) AppendCharacter(code, text_);
    codes_.clear();
  }

 private:
  NormalForm form_;
  std::string& text_;
  std::vector<int32_t> codes_;
};

/// A visible byte is spelled as the character of its number, and the other bytes, in their order,
/// as the characters from U+0100 on.
struct ByteAlphabet {
  std::array<int16_t, 0x100> code_of_byte{};
  std::array<int16_t, 0x144> byte_of_code{};  // -1 for a character that spells no byte.
};

constexpr ByteAlphabet kByteAlphabet = [] {
  ByteAlphabet alphabet;
  alphabet.byte_of_code.fill(-1);
  for (int16_t byte = 0, spare = 0x100; byte < 0x100; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    alphabet.code_of_byte[byte] = visible ? byte : spare++;
    alphabet.byte_of_code[alphabet.code_of_byte[byte]] = byte;
  }
  return alphabet;
}();

}  // namespace

CodePoint FirstCharacter(std::string_view text) {
  if (IsAscii(text.front())) return {text.front(), 1};
  int32_t code = 0;
  const auto length = static_cast<size_t>(ReadCharacter(text, code));
  return {code, length};
}

CodePoint LastCharacter(std::string_view text) {
  size_t at = text.size() - 1;
  while ((text[at] & 0xC0) == 0x80) --at;
  return FirstCharacter(text.substr(at));
}

void AppendCharacter(int32_t code, std::string& text) {
  std::array<uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(code, bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

size_t ValidUtf8Length(std::string_view bytes) {
  size_t at = 0;
  for (int32_t code = 0; at < bytes.size();) {
    const auto length = IsAscii(bytes[at]) ? 1 : ReadCharacter(bytes.substr(at), code);
    if (length < 0) break;
    at += length;
  }
  return at;
}

size_t LeadingSpace(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && IsWhiteSpace(FirstCharacter(rest).code))
    rest.remove_prefix(FirstCharacter(rest).length);
  return text.size() - rest.size();
}

size_t TrailingSpace(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && IsWhiteSpace(LastCharacter(rest).code))
    rest.remove_suffix(LastCharacter(rest).length);
  return text.size() - rest.size();
}

std::string ToNormalForm(std::string_view text, NormalForm form) {
  std::string result;
  result.reserve(text.size());
  NormalFormWriter writer(form, result);
  while (!text.empty()) {
    // ASCII is in every form, but the last character of a run may combine with what follows.
    const size_t ascii = std::ranges::find_if_not(text, IsAscii) - text.begin();
    if (ascii > 0) {
      writer.Flush();
      result += text.substr(0, ascii - 1);
      text.remove_prefix(ascii - 1);
    }
    const auto [code, length] = FirstCharacter(text);
    writer.Add(code);
    text.remove_prefix(length);
  }
  writer.Flush();
  return result;
}

std::string ToLowercase(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto [code, length] = FirstCharacter(text);
    AppendCharacter(utf8proc_tolower(code), result);
    if (code == 0x130) AppendCharacter(0x307, result);  // "İ" alone lowers to two characters.
    text.remove_prefix(length);
  }
  return result;
}

void AppendByteSpellings(std::string_view bytes, std::string& spelling) {
  for (const char byte : bytes) {
    const int code = kByteAlphabet.code_of_byte[static_cast<uint8_t>(byte)];
    if (code >= 0x80) spelling += static_cast<char>(0xC0 | code >> 6);
    spelling += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3F));
  }
}

std::string BytesOfSpelling(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const auto [code, length] = FirstCharacter(rest);
    if (code >= std::ssize(kByteAlphabet.byte_of_code) || kByteAlphabet.byte_of_code[code] < 0)
      return std::string(spelling);
    bytes += static_cast<char>(kByteAlphabet.byte_of_code[code]);
    rest.remove_prefix(length);
  }
  return bytes;
}

}  // namespace singa::data::tokenization
