// tokenizer.json, against what make_tokenizer_fixtures.py recorded of the tokenizers library.

#include "data/text/tokenizer/tokenizer.h"

#include <nlohmann/json.hpp>

#include <thread>

#include "support/assertions.h"

namespace singa::test {
namespace {

using TokenIds = std::vector<int32_t>;

std::string TokenizerFixture(const std::string& name) {
  return ReadFile(fs::path(SINGA_SOURCE_DIR) / "test/fixtures/small_tokenizers" / name);
}

/// The patch replaces whole stages, and single settings of the model.
data::Tokenizer TokenizerInStyle(const std::string& style, const std::string& patch = "{}") {
  auto file = nlohmann::json::parse(TokenizerFixture(style + ".json"));
  const auto changes = nlohmann::json::parse(patch);
  for (const auto& [stage, value] : changes.items()) {
    if (stage == "model") {
      file[stage].update(value);
    } else {
      file[stage] = value;
    }
  }
  return {file.dump(), "tokenizer.json"};
}

std::string SplitPatch(const std::string& expression) {
  return R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": )" +
         nlohmann::json(expression).dump() + "}}}";
}

std::string DecodeTokens(const data::Tokenizer& tokenizer, const TokenIds& ids) {
  std::string text;
  for (size_t at = 0; at < ids.size(); ++at) text += tokenizer.Decode(ids[at], at == 0);
  return text;
}

std::string Repetition(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST(TokenizerJson, IdsAndTextsAreThoseOfTheLibrary) {
  const Strings lines = Split(TokenizerFixture("cases.jsonl"));
  ASSERT_GT(lines.size(), 30);
  const auto texts = nlohmann::json::parse(lines[0]).get<Strings>();
  for (size_t line = 1; line < lines.size(); ++line) {
    const auto expected = nlohmann::json::parse(lines[line]);
    SCOPED_TRACE(expected["name"].dump());
    const data::Tokenizer tokenizer = TokenizerInStyle(expected["style"], expected["patch"].dump());
    for (size_t i = 0; i < texts.size(); ++i) {
      const TokenIds ids = tokenizer.Encode(texts[i], "text");
      EXPECT_EQ(ids, expected["ids"][i].get<TokenIds>()) << texts[i];
      if (!expected.contains("decoded")) continue;
      EXPECT_EQ(DecodeTokens(tokenizer, ids), expected["decoded"][i].get<std::string>());
    }
    TokenIds processed = tokenizer.Encode(texts[2], "text");
    processed.insert(processed.begin(), tokenizer.prefix().begin(), tokenizer.prefix().end());
    processed.insert(processed.end(), tokenizer.suffix().begin(), tokenizer.suffix().end());
    EXPECT_EQ(processed, expected["processed"].get<TokenIds>());
  }
}

TEST(TokenizerJson, TokensAreFoundBySpellingAndById) {
  const std::string json = R"({"added_tokens": [{"id": 3, "content": "<é>", "special": true},
                                                {"id": 4, "content": "<think>"}],
                               "decoder": {"type": "ByteLevel"},
                               "model": {"vocab": {"a": 0, "Ġ": 1, "Ã": 2}, "merges": []}})";
  const data::Tokenizer tokenizer(json, "tokenizer.json");
  EXPECT_EQ(tokenizer.json(), json);
  EXPECT_EQ(tokenizer.size(), 5);
  EXPECT_EQ(tokenizer.Find("Ġ"), 1);
  EXPECT_EQ(tokenizer.Find("<think>"), 4);
  EXPECT_EQ(tokenizer.Find(" "), std::nullopt);
  EXPECT_EQ(tokenizer.Spelling(1), "Ġ");
  EXPECT_EQ(tokenizer.Decode(2), "\xC3");
  EXPECT_EQ(tokenizer.Decode(3), "<é>");
  EXPECT_TRUE(tokenizer.IsSpecial(3));
  EXPECT_FALSE(tokenizer.IsSpecial(4));
  for (const int32_t id : {-1, 5}) EXPECT_EQ(tokenizer.Spelling(id) + tokenizer.Decode(id), "");
}

TEST(TokenizerJson, ALongTextHasTheIdsOfItsPartsOnEveryThread) {
  const data::Tokenizer tokenizer = TokenizerInStyle("qwen");
  const std::string part = "the other café sat there, 12345 times<|end|>";
  const TokenIds once = tokenizer.Encode(part, "text");
  TokenIds expected;
  for (int i = 0; i < 500; ++i) expected.insert(expected.end(), once.begin(), once.end());
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread =
        std::jthread([&] { EXPECT_EQ(tokenizer.Encode(Repetition(part, 500), "text"), expected); });
  }
}

TEST(TokenizerJson, HugeRunsAreEncoded) {
  constexpr int kCount = 1 << 18;
  for (const char* style : {"llama2", "qwen"}) {
    const data::Tokenizer tokenizer = TokenizerInStyle(style);
    for (const char* unit : {"the", " ", "\n ", "<|end"}) {
      const std::string text = Repetition(unit, kCount);
      EXPECT_TRUE(DecodeTokens(tokenizer, tokenizer.Encode(text, "text")) == text) << unit;
    }
  }
  const data::Tokenizer nfc = TokenizerInStyle("qwen");
  const TokenIds marks = nfc.Encode(Repetition("\u0301\u0323", kCount), "text");
  EXPECT_TRUE(DecodeTokens(nfc, marks) ==
              Repetition("\u0323", kCount) + Repetition("\u0301", kCount));
}

TEST(TokenizerJson, WhatSingaLacksIsRefusedByName) {
  for (const auto& [patch, why] : std::vector<std::pair<std::string, std::string>>{
           {R"({"model": {"type": "WordLevel"}})", R"(model.type: "WordLevel" is not supported)"},
           {R"({"model": {"dropout": 0.1}})", "model.dropout: BPE dropout"},
           {R"({"model": {"end_of_word_suffix": "</w>"}})", "model.end_of_word_suffix: "},
           {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Other"}]}})",
            R"(normalizer.normalizers[0].type: "Other")"},
           {R"({"pre_tokenizer": {"type": "FixedLength"}})",
            R"(pre_tokenizer.type: "FixedLength")"},
           {R"({"post_processor": {"type": "Other"}})", R"(post_processor.type: "Other")"},
           {R"({"decoder": {"type": "CTC"}})", R"(decoder.type: "CTC")"},
           {R"({"decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"},
                {"type": "Strip", "content": " ", "start": 0, "stop": 1}]}})",
            "decoder.decoders[1]: of a whole text"},
           {SplitPatch(R"(\h)"), R"(pre_tokenizer.pattern: "\h")"},
           {SplitPatch(R"(\p{Han})"), R"(pre_tokenizer.pattern: "\p{Han}")"},
           {SplitPatch("[a[b]]"), R"(pre_tokenizer.pattern: "[b")"},
           {SplitPatch("a{1,3}+"), R"(pre_tokenizer.pattern: "{1,3}+")"}}) {
    const std::string changes = patch;
    EXPECT_TRUE(Refuses([&] { TokenizerInStyle("qwen", changes); }, {"tokenizer.json: " + why}));
  }
}

TEST(TokenizerJson, MalformedFilesAreLocated) {
  for (const auto& [json, why] : std::vector<std::pair<std::string, std::string>>{
           {"{\n\"model\": {", ":2: this is not JSON"},
           {R"({"a": 0})", ": this is no tokenizer.json"},
           {std::string(1000, '['), ": it is nested"},
           {R"({"model": {"vocab": {"a": 0}}})", ": model: it has no type"},
           {R"({"model": {"vocab": {}, "merges": []}})", ": model.vocab: it must give"},
           {R"({"model": {"vocab": {"a": -1}}})", R"(: model.vocab: the id of "a")"},
           {R"({"model": {"vocab": {"a": 4000000000}}})", R"(: model.vocab: "a" has the id)"},
           {R"({"model": {"vocab": {"a": 0, "b": 0}}})", R"(: model.vocab: the token "b")"},
           {R"({"model": {"merges": ["a b", ["a"]]}})", ": model.merges[1]: a merge is two"},
           {R"({"model": {"vocab": {"a": 0}, "merges": ["a a"]}})",
            R"(: model.merges[0]: there is no token "aa")"}}) {
    const std::string text = json;
    EXPECT_TRUE(Refuses([&] { data::Tokenizer(text, "file"); }, {"file" + why}));
  }
  EXPECT_TRUE(Refuses([] { TokenizerInStyle("qwen", SplitPatch("(")); }, {"is malformed"}));
  const char* const roberta =
      R"({"post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 9999]}})";
  EXPECT_TRUE(Refuses([&] { TokenizerInStyle("qwen", roberta); }, {"post_processor.cls[1]: "}));
}

TEST(TokenizerJson, TextThatCannotBeEncodedIsLocated) {
  EXPECT_TRUE(Refuses([] { TokenizerInStyle("llama2").Encode("a\n\xED\xA0\x80", "text"); },
                      {"text:2: this is not UTF-8"}));
  const data::Tokenizer backtracking = TokenizerInStyle("qwen", SplitPatch("(a|aa)+$"));
  EXPECT_TRUE(
      Refuses([&] { backtracking.Encode("\n<|end|>" + std::string(80, 'a') + "b", "text"); },
              {"text:2: ", "gave up"}));
  const std::string doubling =
      R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})";
  const data::Tokenizer growing =
      TokenizerInStyle("qwen", R"({"normalizer": {"type": "Sequence", "normalizers": [)" +
                                   Repetition(doubling + ",", 20) + doubling + "]}}");
  EXPECT_TRUE(Refuses([&] { growing.Encode("a", "text"); }, {"text:1: ", "far too long"}));
  const data::Tokenizer prefixing =
      TokenizerInStyle("qwen", R"({"normalizer": {"type": "Prepend", "prepend": ")" +
                                   std::string(2000, 'p') + "\"}}");
  EXPECT_TRUE(Refuses([&] { prefixing.Encode("a", "text"); }, {"text:1: ", "far too long"}));
  const std::string marking = R"({"type": "Metaspace", "replacement": "x"})";
  EXPECT_TRUE(Refuses(
      [&] {
        TokenizerInStyle("qwen", R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [)" +
                                     marking + "," + marking + "]}}");
      },
      {"a second Metaspace"}));
  const std::string template_of_many =
      R"({"post_processor": {"type": "TemplateProcessing", "single": [)" +
      Repetition(R"({"SpecialToken": {"id": "s"}},)", 40) +
      R"({"Sequence": {}}], "special_tokens": {"s": {"ids": [)" + Repetition("0,", 40) + "0]}}}}";
  EXPECT_TRUE(Refuses([&] { TokenizerInStyle("qwen", template_of_many); },
                      {"post_processor.single: it has more than 1024 tokens"}));
  const data::Tokenizer lacking =
      TokenizerInStyle("llama2", R"({"model": {"byte_fallback": false, "unk_token": "?!"}})");
  EXPECT_TRUE(Refuses([&] { lacking.Encode("你", "text"); }, {"text:1: ", "unk_token \"?!\""}));
}

}  // namespace
}  // namespace singa::test
