#include "data/text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

namespace singa::data::tokenization {
namespace {

bool IsAscii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

utf8proc_ssize_t ReadCharacter(std::string_view bytes, int32_t& code) {
  return utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), &code);
}

/// The first and the last character.
using CodeRange = std::pair<int32_t, int32_t>;

/// `ranges` must be in order.
bool IsInRanges(int32_t code, std::span<const CodeRange> ranges) {
  const auto range = std::ranges::lower_bound(ranges, code, {}, &CodeRange::second);
  return range != ranges.end() && range->first <= code;
}

bool IsInCategories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

/// The tokenizers library normalizes by Unicode 9, so it neither moves nor changes the characters
/// that came later. These ranges have those for which that matters. They also have U+11A7, which
/// combines with nothing, and which utf8proc 2.8 loses after a syllable.
bool IsLeftAlone(int32_t code) {
  static constexpr auto kRanges = std::to_array<CodeRange>(
      {{0x7FD, 0x7FD},     {0x897, 0x89F},     {0x8CA, 0x8D3},     {0x9FE, 0x9FE},
       {0xC3C, 0xC3C},     {0xD3B, 0xD3C},     {0xEBA, 0xEBA},     {0x11A7, 0x11A7},
       {0x1715, 0x1715},   {0x1ABF, 0x1AFF},   {0x1DF6, 0x1DFA},   {0x32FF, 0x32FF},
       {0xA7F1, 0xA7F4},   {0xA82C, 0xA82C},   {0xAB69, 0xAB69},   {0x105C0, 0x105FF},
       {0x10780, 0x107BF}, {0x10D00, 0x10D8F}, {0x10E80, 0x10FFF}, {0x11070, 0x11070},
       {0x1133B, 0x1133B}, {0x11380, 0x113FF}, {0x1145E, 0x1145E}, {0x11800, 0x1184F},
       {0x11900, 0x11AAF}, {0x11D00, 0x11FFF}, {0x16100, 0x1613F}, {0x16D40, 0x16D7F},
       {0x16FF0, 0x16FF1}, {0x1CC00, 0x1CEBF}, {0x1E030, 0x1E7FF}, {0x1F16C, 0x1F16C},
       {0x1FBF0, 0x1FBF9}});
  return IsInRanges(code, kRanges);
}

/// Follows an Indic conjunct: consonants with a virama between them. Since Unicode 15.1 it is one
/// grapheme, which utf8proc 2.8 does not know.
class ConjunctTracker {
 public:
  /// Returns true if `code` is a consonant that joins the one before it.
  bool Add(int32_t code) {
    static constexpr auto kConsonants = std::to_array<CodeRange>({{0x915, 0x939},
                                                                  {0x958, 0x95F},
                                                                  {0x978, 0x97F},
                                                                  {0x995, 0x9B9},
                                                                  {0x9DC, 0x9DF},
                                                                  {0x9F0, 0x9F1},
                                                                  {0xA95, 0xAB9},
                                                                  {0xAF9, 0xAF9},
                                                                  {0xB15, 0xB39},
                                                                  {0xB5C, 0xB5F},
                                                                  {0xB71, 0xB71},
                                                                  {0xC15, 0xC39},
                                                                  {0xC58, 0xC5A},
                                                                  {0xD15, 0xD3A}});
    constexpr std::u32string_view kViramas = U"\u094D\u09CD\u0ACD\u0B4D\u0C4D\u0D4D";
    if (IsInRanges(code, kConsonants)) {
      after_consonant_ = true;
      return std::exchange(after_virama_, false);
    }
    if (!after_consonant_) return false;
    if (kViramas.find(static_cast<char32_t>(code)) != std::u32string_view::npos) {
      after_virama_ = true;
    } else if (code != 0x200D && utf8proc_category(code) != UTF8PROC_CATEGORY_MN) {
      after_consonant_ = after_virama_ = false;
    }
    return false;
  }

 private:
  bool after_consonant_ = false, after_virama_ = false;
};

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
  while (!StartsCharacter(text[at])) --at;
  return FirstCharacter(text.substr(at));
}

void AppendCharacter(int32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  std::array<uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(code, bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

size_t GraphemeLength(std::string_view text) {
  if (text.size() > 1 && IsAscii(text[0]) && IsAscii(text[1]))
    return text.starts_with("\r\n") ? 2 : 1;
  // The marks of Unicode 16 and 17 below U+10000, which break as any accent does.
  static constexpr auto kNewMarks =
      std::to_array<CodeRange>({{0x897, 0x897}, {0x1ACF, 0x1ADD}, {0x1AE0, 0x1AEB}});
  auto [last, end] = FirstCharacter(text);
  ConjunctTracker conjunct;
  conjunct.Add(last);
  for (int32_t state = 0; end < text.size();) {
    auto [code, length] = FirstCharacter(text.substr(end));
    if (IsInRanges(code, kNewMarks)) code = 0x301;
    const bool joins = conjunct.Add(code);
    if (utf8proc_grapheme_break_stateful(last, code, &state) && !joins) break;
    last = code;
    end += length;
  }
  return end;
}

bool IsWhiteSpace(int32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  const utf8proc_category_t category = utf8proc_category(code);
  return code == 0x85 || category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

// In each of the next four, kLater spans the characters that joined the category after the
// library's tables were made, and the single characters are those that have left it since.

bool IsControl(int32_t code) {
  static constexpr auto kLater = std::to_array<CodeRange>({{0x890, 0x8E2}, {0x110CD, 0x1343F}});
  if (code < 0x80) return code < ' ' || code == 0x7F;
  return IsInCategories(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO) &&
         !IsInRanges(code, kLater);
}

bool IsPunctuation(int32_t code) {
  static constexpr auto kLater = std::to_array<CodeRange>({{0x61D, 0x61D},
                                                           {0x9FD, 0xA76},
                                                           {0xC77, 0xC84},
                                                           {0x1B7D, 0x1B7E},
                                                           {0x2E43, 0x2E5D},
                                                           {0x10EAD, 0x10F89},
                                                           {0x1144B, 0x1145D},
                                                           {0x11660, 0x116B9},
                                                           {0x1183B, 0x11FFF},
                                                           {0x12FF1, 0x12FF2},
                                                           {0x16E97, 0x16FE2},
                                                           {0x1E95E, 0x1E95F}});
  static constexpr auto kAscii =
      std::to_array<CodeRange>({{'!', '/'}, {':', '@'}, {'[', '`'}, {'{', '~'}});
  if (code < 0x80) return IsInRanges(code, kAscii);
  return code == 0x166D || code == 0x111C9 ||
         (IsInCategories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO) &&
          !IsInRanges(code, kLater));
}

bool IsMark(int32_t code) {
  static constexpr auto kLater = std::to_array<CodeRange>(
      {{0x7FD, 0x7FD},     {0x898, 0x8D3},     {0x9FE, 0x9FE},     {0xAFA, 0xAFF},
       {0xB55, 0xB55},     {0xC04, 0xC3C},     {0xCF3, 0xD00},     {0xD3B, 0xD3C},
       {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},     {0x1715, 0x1715},
       {0x180F, 0x180F},   {0x1ABF, 0x1ACE},   {0x1CF7, 0x1CF7},   {0x1DF6, 0x1DFA},
       {0xA82C, 0xA82C},   {0xA8FF, 0xA8FF},   {0x10D24, 0x10F85}, {0x11070, 0x11074},
       {0x110C2, 0x110C2}, {0x11145, 0x11146}, {0x111C9, 0x111C9}, {0x111CE, 0x111CF},
       {0x11241, 0x11241}, {0x1133B, 0x1133B}, {0x1145E, 0x1145E}, {0x1182C, 0x11A99},
       {0x11D31, 0x13455}, {0x16F4F, 0x16F4F}, {0x16F7F, 0x16F87}, {0x16FE4, 0x16FF1},
       {0x1CF00, 0x1CF46}, {0x1E08F, 0x1E4EF}});
  return code == 0x1CF2 || code == 0x1CF3 ||
         (IsInCategories(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME) &&
          !IsInRanges(code, kLater));
}

bool IsNonspacingMark(int32_t code) {
  static constexpr auto kLater = std::to_array<CodeRange>(
      {{0x7FD, 0x7FD},     {0x898, 0x8E1},     {0x9FE, 0x9FE},     {0xAFA, 0xAFF},
       {0xB55, 0xB55},     {0xC04, 0xC3C},     {0xD00, 0xD00},     {0xD3B, 0xD3C},
       {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},     {0x180F, 0x1886},
       {0x1ABF, 0x1ACE},   {0x1DF6, 0x1DFB},   {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},
       {0xA8FF, 0xA8FF},   {0xA9BD, 0xA9BD},   {0x10D24, 0x10F85}, {0x11070, 0x11074},
       {0x110C2, 0x110C2}, {0x111C9, 0x111C9}, {0x111CF, 0x111CF}, {0x1123E, 0x11241},
       {0x1133B, 0x1133B}, {0x11438, 0x1145E}, {0x1182F, 0x13455}, {0x16F4F, 0x16F4F},
       {0x16FE4, 0x16FE4}, {0x1CF00, 0x1CF46}, {0x1E000, 0x1E4EF}, {0x1E944, 0x1E94A}});
  return code == 0x1734 ||
         (utf8proc_category(code) == UTF8PROC_CATEGORY_MN && !IsInRanges(code, kLater));
}

bool IsIdeograph(int32_t code) {
  static constexpr auto kBlocks = std::to_array<CodeRange>({{0x3400, 0x4DBF},
                                                            {0x4E00, 0x9FFF},
                                                            {0xF900, 0xFAFF},
                                                            {0x20000, 0x2A6DF},
                                                            {0x2A700, 0x2B81F},
                                                            {0x2B920, 0x2CEAF},
                                                            {0x2F800, 0x2FA1F}});
  return code >= kBlocks.front().first && IsInRanges(code, kBlocks);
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
