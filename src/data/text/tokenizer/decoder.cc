#include "data/text/tokenizer/decoder.h"

#include <charconv>

#include "core/check.h"
#include "data/text/tokenizer/pre_tokenizer.h"
#include "data/text/tokenizer/regex.h"
#include "data/text/tokenizer/unicode.h"

namespace singa::data::tokenization {
namespace {

using DecodedToken = TokenDecoder::Token;

void DecodeByteLevel(DecodedToken& token) {
  if (!token.added) token.text = BytesOfSpelling(token.text);
}

/// Turns "<0x0A>" into that byte.
void DecodeByteFallback(DecodedToken& token) {
  if (token.text.size() != 6 || !token.text.starts_with("<0x") || token.text.back() != '>') return;
  uint8_t byte = 0;
  if (std::from_chars(&token.text[3], &token.text[5], byte, 16).ptr == &token.text[5])
    token.text.assign(1, static_cast<char>(byte));
}

TokenDecoder::Step ReadReplaceDecoder(const Component& step, bool after_bytes) {
  constexpr size_t kLongestToken = 1 << 20;
  Pattern pattern = Pattern::Read(step["pattern"]);
  if (after_bytes && !pattern.is_literal())
    step.Refuse("a regular expression after ByteFallback is not supported");
  return [pattern = std::move(pattern), content = step["content"].Text()](DecodedToken& token) {
    token.text = pattern.ReplaceAll(token.text, content, kLongestToken);
  };
}

TokenDecoder::Step ReadMetaspaceDecoder(const Component& step) {
  return [pattern = Pattern::Literal(step["replacement"].Character()),
          prepended = ReadPrependScheme(step) != PrependScheme::kNever](DecodedToken& token) {
    token.text = pattern.ReplaceAll(token.text, token.first && prepended ? "" : " ", SIZE_MAX);
  };
}

/// Its cleanup takes away the space before some punctuation marks and English clitics.
TokenDecoder::Step ReadWordPieceDecoder(const Component& step) {
  std::vector<std::pair<Pattern, std::string_view>> cleanup;
  if (step["cleanup"].Flag()) {
    for (const auto& [from, to] : {std::pair<const char*, const char*>{" .", "."},
                                   {" ?", "?"},
                                   {" !", "!"},
                                   {" ,", ","},
                                   {" ' ", "'"},
                                   {" n't", "n't"},
                                   {" 'm", "'m"},
                                   {" do not", " don't"},
                                   {" 's", "'s"},
                                   {" 've", "'ve"},
                                   {" 're", "'re"}})
      cleanup.emplace_back(Pattern::Literal(from), to);
  }
  return [prefix = step["prefix"].Text(), cleanup = std::move(cleanup)](DecodedToken& token) {
    if (!token.first)
      token.text =
          token.text.starts_with(prefix) ? token.text.substr(prefix.size()) : " " + token.text;
    for (const auto& [from, to] : cleanup) token.text = from.ReplaceAll(token.text, to, SIZE_MAX);
  };
}

/// Once the tokens are `fused` into one text, only its first token is stripped.
TokenDecoder::Step ReadStripDecoder(const Component& step, bool fused) {
  const int32_t start = step["start"].Below(INT32_MAX);
  const int32_t stop = step["stop"].Below(INT32_MAX);
  if (fused && (start > 1 || stop > 0))
    step.Refuse("of a whole text, singa can strip only the first character");
  return [content = step["content"].Character(), start, stop, fused](DecodedToken& token) {
    if (fused && !token.first) return;
    std::string_view rest = token.text;
    for (int i = 0; i < start && rest.starts_with(content); ++i) rest.remove_prefix(content.size());
    for (int i = 0; i < stop && rest.ends_with(content); ++i) rest.remove_suffix(content.size());
    token.text = std::string(rest);
  };
}

}  // namespace

TokenDecoder::TokenDecoder(const Component& decoder) {
  if (decoder.IsNull()) {
    steps_.emplace_back([](Token& token) { token.text.insert(0, token.first ? "" : " "); });
  }
  bool fused = false;
  bool after_bytes = false;  // A token may then be a part of a character.
  for (const Component& step : decoder.Steps("decoders")) {
    const std::string& type = step.type();
    if (type == "Fuse") {
      fused = true;
    } else if (type == "Strip") {
      steps_.push_back(ReadStripDecoder(step, fused));
    } else if (fused || (after_bytes && type == "ByteLevel")) {
      step.Refuse(fmt::format("\"{}\" is not supported after the tokens are joined", type));
    } else if (type == "ByteLevel") {
      steps_.emplace_back(DecodeByteLevel);
      fused = true;
    } else if (type == "ByteFallback") {
      steps_.emplace_back(DecodeByteFallback);
      after_bytes = true;
    } else if (type == "Replace") {
      steps_.push_back(ReadReplaceDecoder(step, after_bytes));
    } else if (type == "Metaspace") {
      steps_.push_back(ReadMetaspaceDecoder(step));
    } else if (type == "WordPiece") {
      steps_.push_back(ReadWordPieceDecoder(step));
    } else {
      step["type"].RefuseChoice(
          "ByteLevel, ByteFallback, Replace, Metaspace, WordPiece, Fuse, Strip and Sequence");
    }
  }
}

std::string TokenDecoder::Decode(Token token) const {
  for (const Step& step : steps_) step(token);
  return std::move(token.text);
}

}  // namespace singa::data::tokenization
