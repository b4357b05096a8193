#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "data/text/tokenizer/component.h"
#include "data/text/tokenizer/piece.h"

namespace singa::data::tokenization {

/// Takes a word, which is never empty, and which lasts only for the call.
using WordSink = std::function<void(std::string_view)>;

/// A step of the "pre_tokenizer" of a tokenizer.json, which splits text into words. Each step hands
/// its pieces straight to the next, so no list of words is ever made.
class PreTokenizer {
 public:
  /// Returns the first step, which owns the others.
  static std::unique_ptr<const PreTokenizer> Read(const Component& pre_tokenizer);
  virtual ~PreTokenizer() = default;

  /// `piece` must not be empty. A step that does not override this splits nothing.
  virtual void Split(Piece piece, const WordSink& sink) const { Emit(piece, sink); }

 protected:
  void Emit(Piece piece, const WordSink& sink) const;

 private:
  std::unique_ptr<const PreTokenizer> next_;
};

/// Where Metaspace puts its replacement before a piece that lacks it.
enum class PrependScheme : uint8_t { kAlways, kFirst, kNever };
PrependScheme ReadPrependScheme(const Component& metaspace);

}  // namespace singa::data::tokenization
