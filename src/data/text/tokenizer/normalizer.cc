#include "data/text/tokenizer/normalizer.h"

#include "core/check.h"
#include "data/text/tokenizer/regex.h"
#include "data/text/tokenizer/unicode.h"

namespace singa::data::tokenization {
namespace {

Normalizer::Step ReadReplaceNormalizer(const Component& step) {
  return [pattern = Pattern::Read(step["pattern"]), content = step["content"].Text()](Piece& piece,
                                                                                      size_t most) {
    // The content takes the place of the last character that it replaces.
    if (const auto match = piece.starts_text ? pattern.Next(piece.text) : std::nullopt;
        match && match->begin == 0 && match->end > 0) {
      piece.starts_text = !content.empty() && match->end == FirstCharacter(piece.text).length;
    }
    return pattern.ReplaceAll(piece.text, content, most);
  };
}

Normalizer::Step ReadStripNormalizer(const Component& step) {
  return
      [left = step["strip_left"].Flag(), right = step["strip_right"].Flag()](Piece& piece, size_t) {
        if (left) piece = piece.Part(LeadingSpace(piece.text), piece.text.size());
        if (right) piece.text.remove_suffix(TrailingSpace(piece.text));
        return std::string(piece.text);
      };
}

/// A step that calls `write(code, text)` for each character, to append what it becomes.
Normalizer::Step MapCharacters(auto write) {
  return [write](Piece& piece, size_t) {
    std::string text;
    text.reserve(piece.text.size());
    for (std::string_view rest = piece.text; !rest.empty();) {
      const auto [code, length] = FirstCharacter(rest);
      write(code, text);
      if (text.empty()) piece.starts_text = false;
      rest.remove_prefix(length);
    }
    return text;
  };
}

/// ASCII always stays.
Normalizer::Step DropCharacters(bool (*dropped)(int32_t)) {
  return MapCharacters([dropped](int32_t code, std::string& text) {
    if (code < 0x80 || !dropped(code)) AppendCharacter(code, text);
  });
}

Normalizer::Step NormalFormStep(NormalForm form) {
  return [form](Piece& piece, size_t) { return ToNormalForm(piece.text, form); };
}

std::string LowercaseStep(const Piece& piece, size_t) { return ToLowercase(piece.text); }

/// SentencePiece's cleaning for machine translation.
void AppendNmtCharacter(int32_t code, std::string& text) {
  constexpr std::u32string_view kSpaces =
      U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
  if (kSpaces.find(static_cast<char32_t>(code)) != std::u32string_view::npos) {
    text += ' ';
  } else if ((code == 0 || code >= ' ') && code != 0x7F && code != 0x8F && code != 0x9F) {
    AppendCharacter(code, text);
  }
}

void AppendBertNormalizerSteps(const Component& step, std::vector<Normalizer::Step>& steps) {
  const bool clean = step["clean_text"].Flag();
  const bool isolate = step["handle_chinese_chars"].Flag();
  const bool lowercase = step["lowercase"].Flag();
  steps.push_back(MapCharacters([clean, isolate](int32_t code, std::string& text) {
    if (clean && (code == 0xFFFD || IsControl(code))) {
      if (code == '\t' || code == '\n' || code == '\r') text += ' ';
    } else if (isolate && IsIdeograph(code)) {
      text += ' ';
      AppendCharacter(code, text);
      text += ' ';
    } else {
      AppendCharacter(clean && IsWhiteSpace(code) ? ' ' : code, text);
    }
  }));
  if (step["strip_accents"].Flag(lowercase)) {
    steps.push_back(NormalFormStep({.compatibility = false, .composed = false}));
    steps.push_back(DropCharacters(IsNonspacingMark));
  }
  if (lowercase) steps.emplace_back(LowercaseStep);
}

Normalizer::Step ReadNormalizerStep(const Component& step) {
  const std::string& type = step.type();
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return NormalFormStep({.compatibility = type[2] == 'K', .composed = type.back() == 'C'});
  if (type == "Lowercase") return LowercaseStep;
  if (type == "StripAccents") return DropCharacters(IsMark);
  if (type == "Nmt") return MapCharacters(AppendNmtCharacter);
  if (type == "Precompiled") return ReadPrecompiledNormalizer(step);
  if (type == "Prepend") {
    return [prefix = step["prepend"].Text()](Piece& piece, size_t most) {
      Require(prefix.size() + piece.text.size() <= most,
              "the tokenizer's prefix makes a text far too long");
      return std::string(prefix).append(piece.text);
    };
  }
  if (type == "Replace") return ReadReplaceNormalizer(step);
  if (type == "Strip") return ReadStripNormalizer(step);
  step["type"].RefuseChoice(
      "NFC, NFD, NFKC, NFKD, Lowercase, Prepend, Replace, Strip, StripAccents, BertNormalizer, "
      "Nmt, Precompiled and Sequence");
}

}  // namespace

Normalizer::Normalizer(const Component& normalizer) {
  for (const Component& step : normalizer.Steps("normalizers")) {
    if (step.type() == "BertNormalizer") {
      AppendBertNormalizerSteps(step, steps_);
    } else {
      steps_.push_back(ReadNormalizerStep(step));
    }
  }
}

Piece Normalizer::Apply(Piece piece, std::string& storage) const {
  const size_t most = MostAfterReplacing(piece.text.size());
  for (const Step& step : steps_) {
    if (piece.text.empty()) break;
    storage = step(piece, most);
    piece.text = storage;
  }
  return piece;
}

}  // namespace singa::data::tokenization
