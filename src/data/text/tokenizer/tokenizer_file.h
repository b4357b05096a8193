#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>
#include <vector>

#include "data/text/tokenizer/token_table.h"

namespace singa::data::tokenization {

/// BPE's merges, best first.
struct MergeList {
  struct Lengths {
    size_t left, right;
  };

  /// Both tokens of every merge, with nothing between them.
  std::string spellings;
  std::vector<Lengths> lengths;
};

/// A parsed tokenizer.json. Nearly all of a file is its vocabulary and its merges, so those go
/// straight into their tables, and are empty in `root`.
struct TokenizerFile {
  /// Throws InputError, starting with `source`.
  TokenizerFile(std::string_view json, std::string_view source);

  nlohmann::json root;
  /// From model.vocab, which gives each token its id, or lists the tokens with their scores.
  TokenTable tokens;
  /// By id. Empty unless model.vocab is a list.
  std::vector<double> scores;
  /// From model.merges, in which a merge is "a b" or ["a", "b"].
  MergeList merges;
};

}  // namespace singa::data::tokenization
