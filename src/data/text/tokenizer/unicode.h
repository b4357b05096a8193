#pragma once

// What the stages need to know of characters. Text must be valid UTF-8, unless a function says
// otherwise.

#include <cstdint>
#include <string>
#include <string_view>

namespace singa::data::tokenization {

struct CodePoint {
  int32_t code;
  size_t length;  ///< In bytes.
};

/// Whether a byte is the first of its character.
inline bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

/// `text` must not be empty.
CodePoint FirstCharacter(std::string_view text);
CodePoint LastCharacter(std::string_view text);
void AppendCharacter(int32_t code, std::string& text);

/// The bytes of the first extended grapheme cluster of `text`, which must not be empty.
size_t GraphemeLength(std::string_view text);

bool IsWhiteSpace(int32_t code);

// These four follow the tables of the tokenizers library, which are of Unicode 8 and 9.

/// Of the category Cc, Cf or Co.
bool IsControl(int32_t code);
/// Of a category P, or an ASCII symbol.
bool IsPunctuation(int32_t code);
/// Of a category M.
bool IsMark(int32_t code);
/// Of the category Mn.
bool IsNonspacingMark(int32_t code);

/// What BERT takes for a CJK ideograph.
bool IsIdeograph(int32_t code);

/// How many bytes at the start of any `bytes` are valid UTF-8.
size_t ValidUtf8Length(std::string_view bytes);

/// The bytes of white space at one end of `text`.
size_t LeadingSpace(std::string_view text);
size_t TrailingSpace(std::string_view text);

/// NFC, NFD, NFKC or NFKD.
struct NormalForm {
  bool compatibility, composed;
};
std::string ToNormalForm(std::string_view text, NormalForm form);

/// Lowers each character alone, so a final sigma is not told from another.
std::string ToLowercase(std::string_view text);

/// Byte-level tokenizers spell each byte as one visible character, such as "Ġ" for a space.
void AppendByteSpellings(std::string_view bytes, std::string& spelling);
/// The reverse. A token that has any other character stands for itself.
std::string BytesOfSpelling(std::string_view spelling);

}  // namespace singa::data::tokenization
