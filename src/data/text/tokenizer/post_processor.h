#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "data/text/tokenizer/component.h"
#include "data/text/tokenizer/tokenizer.h"

namespace singa::data::tokenization {

/// The "post_processor" of a tokenizer.json, which puts tokens around one text or a pair of texts,
/// and gives each token a type.
class PostProcessor {
 public:
  /// A place in a template, for one token or for a whole text.
  struct Slot {
    enum class Kind : uint8_t { kFirstText, kSecondText, kToken };

    Kind kind;
    int32_t type = 0;
    int32_t id = 0;  ///< Of a token.
  };
  using Template = std::vector<Slot>;

  /// Its ids must be below `size`.
  PostProcessor(const Component& post_processor, int64_t size);

  /// The ids before and after one text.
  std::span<const int32_t> prefix() const { return prefix_; }
  std::span<const int32_t> suffix() const { return suffix_; }

  /// Fills in the template, with the texts cut so that there are at most `max_length` ids. Throws
  /// InputError, starting with `source`, if no text would be left, or if it takes no pairs.
  ModelInput Apply(std::span<const int32_t> first, std::optional<std::span<const int32_t>> second,
                   int64_t max_length, std::string_view source) const;

 private:
  void ReadTemplates(const Component& step, int64_t size);

  Template single_, pair_;
  std::vector<int32_t> prefix_, suffix_;
};

}  // namespace singa::data::tokenization
