#include "data/text/tokenizer/added_tokens.h"

#include <fmt/core.h>

#include <algorithm>

#include "data/text/tokenizer/unicode.h"

namespace singa::data::tokenization {

void AddedTokenMatcher::Add(std::string_view spelling, const AddedToken& token) {
  if (spelling.empty()) return;
  size_t node = 0;
  for (const char byte : spelling) {
    auto& children = trie_[node].children;
    const auto child = std::ranges::find(children, byte, &std::pair<char, int32_t>::first);
    if (child != children.end()) {
      node = child->second;
    } else {
      node = children.emplace_back(byte, static_cast<int32_t>(trie_.size())).second;
      trie_.emplace_back();
    }
  }
  if (!trie_[node].token) trie_[node].token = token;
  first_bytes_[static_cast<uint8_t>(spelling.front())] = true;
  if (token.single_word && !word_character_)
    word_character_ = Pattern::Regex(fmt::format("[{}]", kWordCharacters));
}

std::pair<const AddedToken*, size_t> AddedTokenMatcher::Longest(std::string_view text) const {
  std::pair<const AddedToken*, size_t> longest;
  const Node* node = &trie_.front();
  for (size_t at = 0; at < text.size(); ++at) {
    const auto child =
        std::ranges::find(node->children, text[at], &std::pair<char, int32_t>::first);
    if (child == node->children.end()) break;
    node = &trie_[child->second];
    if (node->token) longest = {&*node->token, at + 1};
  }
  return longest;
}

bool AddedTokenMatcher::IsInsideWord(std::string_view text, size_t begin, size_t end) const {
  const size_t before = begin > 0 ? LastCharacter(text.substr(0, begin)).length : 0;
  const size_t after = end < text.size() ? FirstCharacter(text.substr(end)).length : 0;
  return word_character_ && (word_character_->Next(text.substr(begin - before, before)) ||
                             word_character_->Next(text.substr(end, after)));
}

void AddedTokenMatcher::Cut(Piece piece, std::vector<int32_t>& ids,
                            const std::function<void(Piece)>& between) const {
  const std::string_view text = piece.text;
  size_t done = 0;
  size_t spaces_end = 0;  // Of the last run that was swallowed, which may have tokens in it.
  for (size_t at = trie_.size() > 1 ? 0 : text.size(); at < text.size();) {
    if (!first_bytes_[static_cast<uint8_t>(text[at])]) {
      ++at;
      continue;
    }
    const auto [token, length] = Longest(text.substr(at));
    size_t begin = at;
    at += std::max<size_t>(length, 1);
    if (token == nullptr || (token->single_word && IsInsideWord(text, begin, at))) continue;
    if (token->lstrip && begin > done) begin -= TrailingSpace(text.substr(done, begin - done));
    if (begin > done) between(piece.Part(done, begin));
    ids.push_back(token->id);
    if (token->rstrip && spaces_end < at) spaces_end = at + LeadingSpace(text.substr(at));
    done = token->rstrip ? spaces_end : at;
  }
  if (done < text.size()) between(piece.Part(done, text.size()));
}

AddedTokens::AddedTokens(const Component& added_tokens, const TokenTable& vocabulary,
                         const Normalizer& normalizer) {
  if (added_tokens.IsNull()) return;
  for (const Component& item : added_tokens.Items()) {
    const std::string& content = item["content"].Text();
    if (content.empty() || ids_.contains(content)) continue;
    // The tokenizers library numbers them itself, whatever ids the file has.
    int32_t id = vocabulary.Find(content);
    if (id == kNoToken) {
      id = static_cast<int32_t>(std::max(size_, vocabulary.count()));
      if (!vocabulary.Spelling(id).empty())
        item.Refuse(fmt::format("it would get the id {}, which model.vocab has given away", id));
    }
    const bool special = item["special"].Flag(false);
    const AddedToken token{.content = content,
                           .id = id,
                           .special = special,
                           .normalized = item["normalized"].Flag(!special),
                           .single_word = item["single_word"].Flag(false),
                           .lstrip = item["lstrip"].Flag(false),
                           .rstrip = item["rstrip"].Flag(false)};
    if (token.normalized) {
      std::string storage;
      after_normalizing_.Add(normalizer.Apply({content}, storage).text, token);
    } else {
      before_normalizing_.Add(content, token);
    }
    by_id_.emplace(id, token);
    ids_.emplace(content, id);
    size_ = std::max<int64_t>(size_, id + 1);
  }
}

const AddedToken* AddedTokens::WithId(int32_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second;
}

const AddedToken* AddedTokens::WithContent(std::string_view content) const {
  const auto found = ids_.find(std::string(content));
  return found == ids_.end() ? nullptr : WithId(found->second);
}

}  // namespace singa::data::tokenization
