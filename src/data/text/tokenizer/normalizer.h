#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/text/tokenizer/component.h"
#include "data/text/tokenizer/piece.h"

namespace singa::data::tokenization {

/// The "normalizer" of a tokenizer.json, which rewrites text before it is split.
class Normalizer {
 public:
  /// Returns the new text of `piece`, of at most `most` bytes. It clears `starts_text` if it takes
  /// the first character away.
  using Step = std::function<std::string(Piece& piece, size_t most)>;

  explicit Normalizer(const Component& normalizer);

  /// The result lies in `storage`, unless there is nothing to do.
  Piece Apply(Piece piece, std::string& storage) const;

 private:
  std::vector<Step> steps_;
};

/// The step of the type Precompiled, which is the character map of a SentencePiece model.
Normalizer::Step ReadPrecompiledNormalizer(const Component& step);

}  // namespace singa::data::tokenization
