#include "data/text/tokenizer/normalizer.h"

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

Normalizer::Step ReadNormalizerStep(const Component& step) {
  const std::string& type = step.type();
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    const NormalForm form{.compatibility = type[2] == 'K', .composed = type.back() == 'C'};
    return [form](Piece& piece, size_t) { return ToNormalForm(piece.text, form); };
  }
  if (type == "Lowercase") return [](Piece& piece, size_t) { return ToLowercase(piece.text); };
  if (type == "Prepend") {
    return [prefix = step["prepend"].Text()](Piece& piece, size_t) {
      return std::string(prefix).append(piece.text);
    };
  }
  if (type == "Replace") return ReadReplaceNormalizer(step);
  if (type == "Strip") return ReadStripNormalizer(step);
  step["type"].RefuseChoice(
      "NFC, NFD, NFKC, NFKD, Lowercase, Prepend, Replace, Strip and Sequence");
}

}  // namespace

Normalizer::Normalizer(const Component& normalizer) {
  for (const Component& step : normalizer.Steps("normalizers"))
    steps_.push_back(ReadNormalizerStep(step));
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
