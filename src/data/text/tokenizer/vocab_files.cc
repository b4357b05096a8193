// Makes a tokenizer.json of older files: GPT-2's vocab.json and merges.txt, or BERT's vocab.txt.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "core/check.h"
#include "data/text/tokenizer/token_table.h"
#include "data/text/tokenizer/tokenizer.h"
#include "data/text/tokenizer/unicode.h"
#include "data/text/vocabulary.h"

namespace singa::data {
namespace tokenization {
namespace {

TokenTable ReadVocabJson(std::string_view text, std::string_view source) {
  constexpr const char* kWanted = "a vocab.json is one JSON object that gives each token its id";
  nlohmann::json entries;
  try {
    entries = nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    Fail("{}: this is not JSON, or is cut off; {}",
         PlaceInText(source, text, std::max<size_t>(error.byte, 1) - 1), kWanted);
  } catch (const nlohmann::json::exception&) {
    Fail("{}: it has a number that is out of range; {}", source, kWanted);
  }
  Require(entries.is_object() && !entries.empty(), "{}: it has no tokens; {}", source, kWanted);
  TokenTable tokens;
  for (const auto& [token, value] : entries.get_ref<const nlohmann::json::object_t&>()) {
    Require(!token.empty() && value.is_number_unsigned(), "{}: \"{}\" is no token with an id; {}",
            source, token, kWanted);
    const auto id = value.get<uint64_t>();
    Require(id < entries.size() && tokens.Add(token, static_cast<int32_t>(id)),
            "{}: \"{}\" has the id {}, but {} tokens must have the ids from 0 to {}, one each",
            source, token, id, entries.size(), entries.size() - 1);
  }
  return tokens;
}

/// The ids of each line's two tokens, and of the token that it makes.
std::vector<std::array<int32_t, 3>> ReadMergesTxt(std::string_view rest, std::string_view source,
                                                  const TokenTable& tokens,
                                                  std::string_view vocab_source) {
  std::vector<std::array<int32_t, 3>> merges;
  for (int64_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    if (line.empty() || line.starts_with("#version")) continue;
    const size_t gap = line.find(' ');
    Require(gap != std::string_view::npos && gap > 0 && gap == line.rfind(' '),
            "{}:{}: a line of merges is two tokens with a space between them", source, number);
    const auto id_of = [&](std::string_view token) {
      const int32_t id = tokens.Find(token);
      Require(id != kNoToken, "{}:{}: there is no token \"{}\" in {}; are they of one model?",
              source, number, token, vocab_source);
      return id;
    };
    const std::string_view left = line.substr(0, gap);
    const std::string_view right = line.substr(gap + 1);
    merges.push_back({id_of(left), id_of(right), id_of(std::string(left).append(right))});
  }
  return merges;
}

bool IsTwoTokens(std::string_view token, const TokenTable& tokens) {
  for (size_t cut = 1; cut < token.size(); ++cut) {
    if (tokens.Find(token.substr(0, cut)) != kNoToken && tokens.Find(token.substr(cut)) != kNoToken)
      return true;
  }
  return false;
}

/// A token's id is the number of its line, from 0. As in the tokenizers library, a token that is
/// there twice gets the later id.
nlohmann::json ReadVocabTxt(std::string_view text, std::string_view source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (const size_t valid = std::min(ValidUtf8Length(text), text.find('\0')); valid < text.size())
    Fail("{}: this is not UTF-8 text; save it as that", PlaceInText(source, text, valid));
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  nlohmann::json vocab = nlohmann::json::object();
  for (int64_t id = 0; !text.empty(); ++id) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    line.remove_suffix(TrailingSpace(line));
    if (!line.empty()) vocab[std::string(line)] = id;
  }
  return vocab;
}

}  // namespace
}  // namespace tokenization

std::string TokenizerJsonOf(std::string_view vocab, std::string_view merges,
                            std::string_view vocab_source, std::string_view merges_source) {
  const tokenization::TokenTable tokens = tokenization::ReadVocabJson(vocab, vocab_source);
  std::vector<std::string> quoted;
  std::string entries;
  for (int64_t id = 0; id < tokens.size(); ++id) {
    quoted.push_back(nlohmann::json(tokens.Spelling(id)).dump());
    entries += fmt::format("{}{}:{}", id > 0 ? "," : "", quoted.back(), id);
  }
  std::vector<bool> made(tokens.size());
  std::string pairs;
  for (const auto& [left, right, result] :
       tokenization::ReadMergesTxt(merges, merges_source, tokens, vocab_source)) {
    pairs += fmt::format("{}[{},{}]", pairs.empty() ? "" : ",", quoted[left], quoted[right]);
    made[result] = true;
  }
  std::string added;
  for (int64_t id = 0; id < tokens.size(); ++id) {
    const std::string& token = tokens.Spelling(id);
    if (token != "<|endoftext|>") {
      if (made[id] || tokenization::BytesOfSpelling(token).size() == 1) continue;
      // A list that ends early would give other ids, and no sign of it.
      Require(!tokenization::IsTwoTokens(token, tokens),
              "{}: no line makes the token \"{}\" of {}; it is cut off, or of another model",
              merges_source, token, vocab_source);
    }
    added += fmt::format(R"({}{{"id":{},"content":{},"single_word":false,"lstrip":false,)"
                         R"("rstrip":false,"normalized":false,"special":true}})",
                         added.empty() ? "" : ",", id, quoted[id]);
  }
  return fmt::format(R"({{"version":"1.0","added_tokens":[{0}],"pre_tokenizer":{1},"decoder":{1},)"
                     R"("model":{{"type":"BPE","vocab":{{{2}}},"merges":[{3}]}}}})",
                     added, R"({"type":"ByteLevel","add_prefix_space":false,"trim_offsets":true})",
                     entries, pairs);
}

std::string TokenizerJsonOfWordPieces(std::string_view vocab_txt, const WordPieceOptions& options,
                                      std::string_view source) {
  using nlohmann::json;
  json vocab = tokenization::ReadVocabTxt(vocab_txt, source);
  for (const char* token : {"[UNK]", "[CLS]", "[SEP]"}) {
    Require(vocab.contains(token), "{}: no line is {}; a vocab.txt has one token on each line",
            source, token);
  }
  json file = {{"version", "1.0"}};
  for (const char* token : {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}) {
    if (!vocab.contains(token)) continue;  // A model would have no embedding for a new id.
    file["added_tokens"].push_back({{"id", vocab[token]},
                                    {"content", token},
                                    {"special", true},
                                    {"single_word", false},
                                    {"lstrip", false},
                                    {"rstrip", false},
                                    {"normalized", false}});
  }
  file["normalizer"] = {{"type", "BertNormalizer"},
                        {"clean_text", true},
                        {"handle_chinese_chars", options.split_chinese},
                        {"strip_accents", options.strip_accents.value_or(options.lowercase)},
                        {"lowercase", options.lowercase}};
  file["pre_tokenizer"] = {{"type", "BertPreTokenizer"}};
  file["post_processor"] = {{"type", "BertProcessing"},
                            {"cls", json::array({"[CLS]", vocab["[CLS]"]})},
                            {"sep", json::array({"[SEP]", vocab["[SEP]"]})}};
  file["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}};
  file["model"] = {{"type", "WordPiece"},
                   {"unk_token", "[UNK]"},
                   {"continuing_subword_prefix", "##"},
                   {"max_input_chars_per_word", 100}};
  file["model"]["vocab"] = std::move(vocab);
  return file.dump();
}

}  // namespace singa::data
