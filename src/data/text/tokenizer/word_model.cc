#include "data/text/tokenizer/word_model.h"

#include <fmt/core.h>

#include "data/text/tokenizer/tokenizer_file.h"

namespace singa::data::tokenization {

std::string ModelTypeOf(const Component& model) {
  if (!model["type"].IsNull()) return model.type();
  if (!model["merges"].IsNull()) return "BPE";
  if (!model["max_input_chars_per_word"].IsNull()) return "WordPiece";
  if (model["vocab"].IsList()) return "Unigram";
  model.Refuse("it has no type, and lacks the fields of BPE, WordPiece and Unigram");
}

std::unique_ptr<const WordModel> ReadWordModel(const Component& model, TokenizerFile& file) {
  const std::string type = ModelTypeOf(model);
  if (type == "Unigram") return ReadUnigram(model, std::move(file.tokens), std::move(file.scores));
  if (type != "BPE" && type != "WordPiece")
    model["type"].RefuseChoice("BPE, WordPiece and Unigram");
  if (model["vocab"].IsList() || file.tokens.count() == 0)
    model["vocab"].Refuse("it must give each token its id");
  return type == "BPE" ? ReadBpe(model, std::move(file.tokens), file.merges)
                       : ReadWordPiece(model, std::move(file.tokens));
}

ByteTokens ReadByteFallback(const Component& model, const TokenTable& tokens) {
  const bool fallback = model["byte_fallback"].Flag(false);
  ByteTokens ids;
  for (size_t byte = 0; byte < ids.size(); ++byte)
    ids[byte] = fallback ? tokens.Find(fmt::format("<0x{:02X}>", byte)) : kNoToken;
  return ids;
}

}  // namespace singa::data::tokenization
