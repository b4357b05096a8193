// The tokenizers of BERT, RoBERTa and XLM-R. The expected ids are those of tokenizers 0.23.

#include <nlohmann/json.hpp>

#include <bitset>

#include "data/text/tokenizer/tokenizer.h"
#include "data/text/tokenizer/unicode.h"
#include "support/assertions.h"

namespace singa::test {
namespace {

using InputIds = std::vector<int32_t>;

constexpr std::string_view kWordPieces =
    "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nun\n##able\n##a\nable\ncafe\ncafé\nUn\n,\n你\n好\n##"
    "好\na\n.\n";

data::Tokenizer PatchedTokenizer(const std::string& json, const std::string& patch) {
  auto file = nlohmann::json::parse(json);
  file.merge_patch(nlohmann::json::parse(patch));
  return {file.dump(), "file"};
}

data::Tokenizer TinyBert(const std::string& patch = "{}",
                         const data::WordPieceOptions& options = {}) {
  return PatchedTokenizer(data::TokenizerJsonOfWordPieces(kWordPieces, options, "vocab.txt"),
                          patch);
}

data::Tokenizer TinyUnigram(const std::string& patch = "{}") {
  return PatchedTokenizer(
      R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
          "decoder": {"type": "Metaspace", "replacement": "▁"},
          "model": {"unk_id": 0, "vocab": [["<unk>", 0], ["▁", -2], ["a", -3.0], ["b", -0.3e1],
                    ["ab", -7], ["▁a", -4], ["bb", -5], ["<0xC3>", -9], ["<0xA9>", -9]]}})",
      patch);
}

data::Tokenizer NormalizingUnigram(const nlohmann::json& normalizer) {
  return TinyUnigram(nlohmann::json{{"pre_tokenizer", nullptr}, {"normalizer", normalizer}}.dump());
}

/// The size, and the units of a trie that maps "A" to "a", "ﬁ" to "ab", "e" with U+0301 to "b", and
/// U+0001 to nothing.
std::vector<uint32_t> TinyCharsmap() {
  std::vector<uint32_t> words(257);
  words[0] = 1024;
  for (const auto& [index, unit] : std::vector<std::pair<int, uint32_t>>{{0, 0x800},
                                                                         {1, 0x80000000},
                                                                         {3, 0x2901},
                                                                         {5, 0x80000002},
                                                                         {8, 0x80000005},
                                                                         {9, 0x80000007},
                                                                         {67, 0x10941},
                                                                         {103, 0x18465},
                                                                         {133, 0x20181},
                                                                         {134, 0x23981},
                                                                         {175, 0x2ACAC},
                                                                         {202, 0x334CC},
                                                                         {237, 0x3B8EF}})
    words[1 + index] = unit;
  return words;
}

data::Tokenizer PrecompiledUnigram(const std::vector<uint32_t>& words,
                                   std::string_view replacements = {"a\0ab\0b\0\0", 8}) {
  std::string bits;
  for (const uint32_t word : words) {
    for (int shift = 0; shift < 32; shift += 8) bits += std::bitset<8>(word >> shift).to_string();
  }
  for (const char byte : replacements) bits += std::bitset<8>(byte).to_string();
  std::string base64;
  for (size_t at = 0; at < bits.size(); at += 6) {
    base64 += "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
        [std::bitset<6>(bits.substr(at, 6) + "00000", 0, 6).to_ulong()];
  }
  base64.append(-base64.size() % 4, '=');
  return NormalizingUnigram({{"type", "Precompiled"}, {"precompiled_charsmap", base64}});
}

std::string TextOfIds(const data::Tokenizer& tokenizer, const InputIds& ids) {
  std::string text;
  for (const int32_t id : ids) text += tokenizer.Decode(id, text.empty());
  return text;
}

TEST(WordPiece, TakesTheLongestPiecesOrNone) {
  for (const char* patch : {"{}", R"({"model": {"type": null}})"}) {
    const data::Tokenizer bert = TinyBert(patch);
    EXPECT_EQ(bert.Encode("unablex a", "text"), (InputIds{1, 16}));
    EXPECT_EQ(bert.Encode("un\u200B\001able[MASK]a$a", "text"), (InputIds{5, 6, 4, 16, 1, 16}));
    EXPECT_EQ(bert.Encode(std::string(100, 'a'), "text").size(), 100);
    EXPECT_EQ(bert.Encode(std::string(101, 'a'), "text"), InputIds{1});
    EXPECT_EQ(TextOfIds(bert, {5, 6, 12, 9, 17}), "unable, cafe.");
  }
}

TEST(WordPiece, OptionsChooseTheNormalizer) {
  const auto ids = [](const data::WordPieceOptions& options) {
    return TinyBert("{}", options).Encode("Unable,\tCafé 你好", "text");
  };
  EXPECT_EQ(ids({}), (InputIds{5, 6, 12, 9, 13, 14}));
  EXPECT_EQ(ids({.lowercase = false}), (InputIds{11, 6, 12, 1, 13, 14}));
  EXPECT_EQ(ids({.strip_accents = false}), (InputIds{5, 6, 12, 10, 13, 14}));
  EXPECT_EQ(ids({.split_chinese = false}), (InputIds{5, 6, 12, 9, 13, 15}));
}

TEST(WordPiece, AVocabularyIsReadAsPeopleSaveIt) {
  const auto json = [](std::string_view text) {
    return data::TokenizerJsonOfWordPieces(text, {}, "vocab.txt");
  };
  EXPECT_EQ(json("\xEF\xBB\xBF[UNK]\r\n[CLS] \r\n[SEP]\r\n\r\n"), json("[UNK]\n[CLS]\n[SEP]"));
  const data::Tokenizer gaps(json("[UNK]\n[CLS]\n[SEP]\na\n\nb\na\n"), "file");
  EXPECT_EQ(gaps.Encode("a b", "text"), (InputIds{6, 5}));
  EXPECT_EQ(gaps.size(), 7);
  EXPECT_TRUE(Refuses([&] { json("[UNK]\n[CLS]\n"); }, {"vocab.txt: no line is [SEP]"}));
  EXPECT_TRUE(Refuses([&] { json("[UNK]\ncaf\xE9\n"); }, {"vocab.txt:2: this is not UTF-8"}));
  EXPECT_TRUE(Refuses([] { TinyBert(R"({"model": {"unk_token": "?"}})"); },
                      {"file: model.unk_token: there is no token"}));
}

TEST(Unigram, TakesTheBestSumAndFusesUnknowns) {
  const data::Tokenizer unigram = TinyUnigram();
  EXPECT_EQ(unigram.Encode("ab bbb", "text"), (InputIds{5, 3, 1, 3, 6}));
  EXPECT_EQ(unigram.Encode("aéé b", "text"), (InputIds{5, 0, 1, 3}));
  EXPECT_EQ(TextOfIds(unigram, {5, 3, 1, 6}), "ab bb");
  const data::Tokenizer bytes = TinyUnigram(R"({"model": {"byte_fallback": true}})");
  EXPECT_EQ(bytes.Encode("aéé b", "text"), (InputIds{5, 7, 8, 7, 8, 1, 3}));
  EXPECT_EQ(bytes.Encode("é你a", "text"), (InputIds{1, 0, 2}));
}

TEST(Unigram, TiesFallAsTheLibraryRoundsTheScores) {
  // The nearest doubles would give {1, 2, 3}.
  const data::Tokenizer unigram(R"({"model": {"vocab": [["?", 0], ["b", -9.039379119873047],
                                    ["a", -9.100921630859375], ["aa", -9.988235473632812]]}})",
                                "file");
  EXPECT_EQ(unigram.Encode("baaa", "text"), (InputIds{1, 3, 2}));
}

TEST(Unigram, FaultsAreLocated) {
  for (const auto& [model, why] : std::vector<std::pair<std::string, std::string>>{
           {R"({"vocab": []})", "model.vocab: it must be a list of tokens"},
           {R"({"vocab": [["a", 0], ["b"]]})", "model.vocab[1]: it must be a token and its score"},
           {R"({"vocab": [["a", 0, 1]]})", "model.vocab[0]: it must be a token and its score"},
           {R"({"vocab": ["a"]})", "model.vocab[0]: it must be a token and its score"},
           {R"({"vocab": [["a", 0], ["a", 0]]})",
            R"(model.vocab[1]: the token "a" is there twice)"},
           {R"({"unk_id": 9})", "model.unk_id: it must be a whole number from 0 to 8"},
           {R"({"type": "WordPiece"})", "model.vocab: it must give each token its id"}}) {
    const std::string patch = R"({"model": )" + model + "}";
    EXPECT_TRUE(Refuses([&] { TinyUnigram(patch); }, {"file: " + why}));
  }
  EXPECT_TRUE(Refuses([] { TinyUnigram(R"({"model": {"unk_id": null}})").Encode("é", "text"); },
                      {"text:1: ", "no token for \"é\""}));
}

TEST(TokenizerNormalizers, NmtAndStripAccentsDropCharacters) {
  EXPECT_EQ(TinyUnigram(R"({"normalizer": {"type": "Nmt"}})").Encode("a\x01\u200Bb", "text"),
            (InputIds{5, 1, 3}));
  EXPECT_EQ(NormalizingUnigram({{"type", "StripAccents"}}).Encode("a\u0301\u0903b", "text"),
            (InputIds{2, 3}));
}

TEST(TokenizerNormalizers, PrecompiledReplacesShortGraphemesWhole) {
  const data::Tokenizer unigram = PrecompiledUnigram(TinyCharsmap());
  EXPECT_EQ(unigram.Encode("A\x01\uFB01", "text"), (InputIds{2, 2, 3}));
  EXPECT_EQ(unigram.Encode("e\u0301", "text"), InputIds{3});
  EXPECT_EQ(unigram.Encode("e", "text"), InputIds{0});
  EXPECT_EQ(unigram.Encode("A\u0301", "text"), InputIds{2});
  EXPECT_EQ(unigram.Encode("A\u0301\u0301\u0301", "text"), (InputIds{2, 0}));
}

TEST(TokenizerNormalizers, GraphemesAreThoseOfTheLibrarysUnicode) {
  EXPECT_EQ(data::tokenization::GraphemeLength("\u0915\u094D\u0958\u0301a"), 11);
  EXPECT_EQ(data::tokenization::GraphemeLength("\u0915\u094D\u200C\u0958"), 9);
  EXPECT_EQ(PrecompiledUnigram(TinyCharsmap()).Encode("A\u1ACF", "text"), InputIds{2});
}

TEST(TokenizerNormalizers, ADamagedCharsmapIsRefused) {
  const auto damage = [](size_t index, uint32_t word) {
    return [=] {
      std::vector<uint32_t> words = TinyCharsmap();
      words[index] = word;
      PrecompiledUnigram(words).Encode("A", "text");
    };
  };
  for (const uint32_t size : {0U, 1023U, 1036U, UINT32_MAX - 3})
    EXPECT_TRUE(Refuses(damage(0, size), {"normalizer.precompiled_charsmap: it is damaged"}));
  EXPECT_TRUE(Refuses(damage(1, 0xFFFFFE00), {"damaged: it points outside its trie"}));
  EXPECT_TRUE(Refuses(damage(2, 0x80000008), {"damaged: it points to no replacement"}));
  EXPECT_TRUE(Refuses([] { PrecompiledUnigram(TinyCharsmap(), "a"); }, {"are cut off"}));
  EXPECT_TRUE(
      Refuses([] { NormalizingUnigram({{"type", "Precompiled"}, {"precompiled_charsmap", "?"}}); },
              {"it must be base64"}));
}

TEST(TokenizerInput, PairsHaveTheTokensAndTypesOfThePostProcessor) {
  const auto expect = [](const std::string& processor, const InputIds& ids, const InputIds& types) {
    const data::ModelInput input =
        TinyBert(R"({"post_processor": )" + processor + "}").EncodeInput("un", "a", 99, "text");
    EXPECT_EQ(input.ids, ids) << processor;
    EXPECT_EQ(input.types, types) << processor;
  };
  expect("{}", {2, 5, 3, 16, 3}, {0, 0, 0, 1, 1});
  expect(R"({"type": "RobertaProcessing"})", {2, 5, 3, 3, 16, 3}, {0, 0, 0, 0, 0, 0});
  expect("null", {5, 16}, {0, 1});
  expect(R"({"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A", "type_id": 0}}],
             "pair": [{"Sequence": {"id": "B", "type_id": 0}},
                      {"SpecialToken": {"id": "s", "type_id": 2}},
                      {"Sequence": {"id": "A", "type_id": 1}}],
             "special_tokens": {"s": {"id": "s", "ids": [3, 2], "tokens": ["[SEP]", "[CLS]"]}}})",
         {16, 3, 2, 5}, {0, 2, 2, 1});
}

TEST(TokenizerInput, TheLongerTextIsCutFirst) {
  const data::Tokenizer bert = TinyBert();
  const auto expect = [&](std::string_view text, std::optional<std::string_view> second,
                          const InputIds& ids, bool truncated) {
    const data::ModelInput input = bert.EncodeInput(text, second, 8, "text");
    EXPECT_EQ(input.ids, ids) << text;
    EXPECT_EQ(input.types.size(), ids.size());
    EXPECT_EQ(input.truncated, truncated) << text;
  };
  expect("un un un un un un", {}, {2, 5, 5, 5, 5, 5, 5, 3}, false);
  expect("un un un un un un a", {}, {2, 5, 5, 5, 5, 5, 5, 3}, true);
  expect("un un un un", "a a a a", {2, 5, 5, 3, 16, 16, 16, 3}, true);
  expect("un un un un un", "a a a a", {2, 5, 5, 5, 3, 16, 16, 3}, true);
  expect("un un un un un un un un un", "a", {2, 5, 5, 5, 5, 3, 16, 3}, true);
  expect("un un", "a a a a a a a a a", {2, 5, 5, 3, 16, 16, 16, 3}, true);
}

TEST(TokenizerInput, WhatCannotBeMadeIsRefused) {
  EXPECT_TRUE(Refuses([] { TinyBert().EncodeInput("a", {}, 2, "text"); }, {"text: ", "no room"}));
  EXPECT_TRUE(Refuses([] { TinyBert().EncodeInput("a", "a", 3, "text"); }, {"text: ", "no room"}));
  const std::string single =
      R"({"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A"}}]})";
  EXPECT_TRUE(Refuses(
      [&] { TinyBert(R"({"post_processor": )" + single + "}").EncodeInput("a", "a", 9, "text"); },
      {"text: the tokenizer takes no pair"}));
  const std::string twice =
      R"({"post_processor": {"type": "Sequence", "processors": [)" + single + "," + single + "]}}";
  EXPECT_TRUE(Refuses([&] { TinyBert(twice); }, {"post_processor.processors[1]: a second step"}));
}

}  // namespace
}  // namespace singa::test
