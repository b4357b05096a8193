#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "data/text/tokenizer/token_table.h"
#include "data/text/tokenizer/unicode.h"

namespace singa::data::tokenization {

/// Finds all the tokens that a text starts with. Each edge is a character, and the edges of all
/// nodes share one hash table, so a step takes as long at a node with 10,000 children as with one.
class TokenTrie {
 public:
  /// Takes the tokens that start with `prefix`, and finds them by the rest of their spelling.
  explicit TokenTrie(const TokenTable& tokens, std::string_view prefix = "") {
    for (int32_t id = 0; id < tokens.size(); ++id) {
      const std::string_view spelling = tokens.Spelling(id);
      if (spelling.starts_with(prefix)) Add(spelling.substr(prefix.size()), id);
    }
  }

  /// Calls `visit(id, bytes)` for each token that `text` starts with, the shortest first.
  void VisitPrefixes(std::string_view text, const auto& visit) const {
    int32_t node = kRoot;
    for (size_t at = 0; at < text.size();) {
      const auto [code, length] = FirstCharacter(text.substr(at));
      const Edge& edge = edges_[SlotOf(node, code)];
      if (edge.child == kRoot) return;
      node = edge.child;
      at += length;
      if (edge.id != kNoToken) visit(edge.id, at);
    }
  }

 private:
  static constexpr int32_t kRoot = 0;

  struct Edge {
    int32_t parent = kRoot, code = 0;
    int32_t child = kRoot;  // The root marks a free slot.
    int32_t id = kNoToken;  // Of the token that ends at the child.
  };

  void Add(std::string_view spelling, int32_t id) {
    for (int32_t node = kRoot; !spelling.empty();) {
      if (2 * int64_t{last_node_} >= std::ssize(edges_)) Grow();
      const auto [code, length] = FirstCharacter(spelling);
      Edge& edge = edges_[SlotOf(node, code)];
      if (edge.child == kRoot) edge = {.parent = node, .code = code, .child = ++last_node_};
      node = edge.child;
      spelling.remove_prefix(length);
      if (spelling.empty()) edge.id = id;
    }
  }

  /// The slot that has the edge, or the free one that would take it.
  size_t SlotOf(int32_t parent, int32_t code) const {
    const uint64_t key = static_cast<uint64_t>(parent) << 21 | static_cast<uint64_t>(code);
    const size_t mask = edges_.size() - 1;
    for (size_t at = key * 0x9E3779B97F4A7C15 >> 32 & mask;; at = (at + 1) & mask) {
      const Edge& edge = edges_[at];
      if ((edge.parent == parent && edge.code == code) || edge.child == kRoot) return at;
    }
  }

  void Grow() {
    std::vector<Edge> old(edges_.size() * 2);
    old.swap(edges_);
    for (const Edge& edge : old) {
      if (edge.child != kRoot) edges_[SlotOf(edge.parent, edge.code)] = edge;
    }
  }

  std::vector<Edge> edges_ = std::vector<Edge>(64);  // Always a power of two.
  int32_t last_node_ = kRoot;
};

}  // namespace singa::data::tokenization
