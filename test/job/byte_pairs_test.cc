// GPT-2's tokenizer, from its two files to what a model writes.

#include <nlohmann/json.hpp>

#include "data/text/tokenizer/tokenizer.h"
#include "data/text/vocabulary.h"
#include "singa/job/model.h"
#include "support/command.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Ids = std::vector<int32_t>;

/// "Ġ" spells a space and "Ċ" a newline. "Ã©" is the two bytes of "é", and "Âł" those of U+00A0.
constexpr const char* kMerges =
    "#version: 0.2\nb c\na b\na a\naa aa\nĠ a\nÃ ©\na Ã©\nĠ Ġ\n' s\n1 2\na 1\n# #\ns a\nÂ ł\nĠ "
    "Âł\n";

std::string VocabularyText() {
  Strings tokens = Split("a b c s 1 2 ' # < | > Ġ Ċ Ã © Â ł", ' ');
  for (const std::string& line : Split(kMerges)) {
    if (!line.starts_with("#version")) tokens.push_back(Replaced(line, " ", ""));
  }
  tokens.emplace_back("<|endoftext|>");
  nlohmann::json ids;
  for (size_t id = 0; id < tokens.size(); ++id) ids[tokens[id]] = id;
  return ids.dump();
}

data::Vocabulary Tokenizer(const std::string& vocabulary = VocabularyText(),
                           const std::string& merges = kMerges) {
  return data::Vocabulary(data::BytePairFiles{{vocabulary, "vocab.json"}, {merges, "merges.txt"}});
}

/// The tokens of a text, with a slash after each.
std::string Cut(const std::string& text, const data::Vocabulary& pairs = Tokenizer()) {
  std::string cut;
  for (const int32_t id : pairs.Encode(text, "text")) cut += pairs.Decode(id) + "/";
  return cut;
}

TEST(BytePairs, MergesGoByRankAndThenFromTheLeft) {
  EXPECT_EQ(Cut("abc"), "a/bc/");
  EXPECT_EQ(Cut("aab"), "a/ab/");
  EXPECT_EQ(Cut("aaaaaaa"), "aaaa/aa/a/");
  EXPECT_EQ(Cut("abc\nabc\n##"), "a/bc/\n/a/bc/\n/##/");
  EXPECT_EQ(Cut(""), "");
  EXPECT_EQ(Tokenizer().Encode("ab c", "text"), (Ids{18, 11, 2}));
}

TEST(BytePairs, NoMergeCrossesAWord) {
  EXPECT_EQ(Cut("a12"), "a/12/");
  EXPECT_EQ(Cut("a1"), "a/1/");
  EXPECT_EQ(Cut("a'sa sa"), "a/'s/a/ /sa/");
  EXPECT_EQ(Cut("aé"), "aé/") << "both are letters";
  EXPECT_EQ(Cut("a  a"), "a/ / a/") << "the last space belongs to the word";
  EXPECT_EQ(Cut("a   a  "), "a/  / a/  /");
  EXPECT_EQ(Cut(" \u00A0a"), " /\u00A0/a/") << "it is white space too";
  EXPECT_EQ(Cut("a \u00A0"), "a/ \u00A0/");
}

TEST(BytePairs, TheEndOfATextIsOneToken) {
  EXPECT_EQ(Cut("a  <|endoftext|><|endoftext|>a<|"), "a/  /<|endoftext|>/<|endoftext|>/a/</|/");
  EXPECT_EQ(Tokenizer().tokenizer()->Find("<|endoftext|>"), 32);
}

TEST(BytePairs, TokensThatNoMergeMakesAreSpecial) {
  const data::Vocabulary pairs = Tokenizer(
      R"({"<|im_start|>": 0, "h": 1, "i": 2, "hi": 3, "<|im_end|>": 4, "<é>": 5})", "h i\n");
  EXPECT_EQ(pairs.Encode("<|im_start|>hi<|im_end|>h<é>", "text"), (Ids{0, 3, 4, 1, 5}));
  EXPECT_EQ(pairs.Decode(5), "<é>");
  EXPECT_TRUE(pairs.tokenizer()->IsSpecial(4));
  EXPECT_FALSE(pairs.tokenizer()->IsSpecial(1));
  EXPECT_FALSE(pairs.tokenizer()->IsSpecial(3));
}

TEST(BytePairs, HugeWordsAndTextsAreEncoded) {
  const data::Vocabulary pairs = Tokenizer();
  EXPECT_EQ(pairs.Encode(std::string(1 << 19, 'a'), "text"), Ids(1 << 17, 20));
  EXPECT_EQ(pairs.Encode(std::string(1 << 19, ' '), "text"), Ids(1 << 18, 24));
  std::string words;
  for (int i = 0; i < 1 << 19; ++i) words += " a";
  EXPECT_EQ(pairs.Encode(words, "text"), Ids(1 << 19, 21));
}

TEST(BytePairs, BadTextIsLocated) {
  for (const char* bad : {"\xE9", "\xC3", "\xED\xA0\x80", "\xC0\xAF"}) {
    EXPECT_TRUE(Refuses([&] { Cut(std::string("a\n<|endoftext|>b\nc") + bad); },
                        {"text:3: this is not UTF-8"}));
  }
  EXPECT_TRUE(Refuses([] { Cut("a\nz"); }, {"text:2: the byte 122 has no token in vocab.json"}));
}

TEST(BytePairs, BadFilesAreNamed) {
  const std::string good = VocabularyText();
  for (const auto& [vocabulary, why] :
       {std::pair<std::string, std::string>(good.substr(0, 40), "vocab.json:1: this is not JSON"),
        {"[1]", "vocab.json: it has no tokens"},
        {R"({"model": {}})", "\"model\" is no token with an id"},
        {R"({"a": 0, "b": 0})", "\"b\" has the id 0"},
        {R"({"a": 0, "b": 2})", "the ids from 0 to 1"},
        {R"({"b": 0, "c": 1})", "merges.txt:2: there is no token \"bc\" in vocab.json"}}) {
    const std::string text = vocabulary;
    EXPECT_TRUE(Refuses([&] { Tokenizer(text); }, {why}));
  }
  EXPECT_TRUE(Refuses([&] { Tokenizer(good, "b c\nab\n"); }, {"merges.txt:2: ", "two tokens"}));
  EXPECT_TRUE(Refuses([&] { Tokenizer(good, Replaced(kMerges, "Ġ Âł\n", "")); },
                      {"merges.txt: no line makes the token \"ĠÂł\""}));
  EXPECT_EQ(Cut("abc", Tokenizer(good, Replaced(kMerges, "b c\n", "\r\nb c \r\n"))), "a/bc/");
}

class BytePairText : public TinyJob {
 protected:
  BytePairText() {
    WriteFile("vocab.json", VocabularyText());
    WriteFile("merges.txt", kMerges);
    std::string text;
    for (int i = 0; i < 40; ++i) text += "ab 12 sé<|endoftext|>";
    WriteFile("text", text);
    WriteFile("job.conf", R"(train_steps: 60
        updater { type: kAdam learning_rate { base_lr: 0.05 } }
        neuralnet {
          layer { name: "data" type: kTextInput store_conf { path: "text" batchsize: 4 }
                  text_conf { unit: kBytePairs length: 8
                              vocab_path: "vocab.json" merges_path: "merges.txt" } }
          layer { type: kEmbedding embedding_conf { feature_dim: 8 } }
          layer { type: kGRU recurrent_conf { hidden_size: 16 } }
          layer { type: kDense } layer { type: kSoftmaxLoss } })");
  }
};

TEST_F(BytePairText, AModelNeedsNoFileBesideIt) {
  Train({}, {.folder = "base"});
  fs::remove("vocab.json");
  fs::remove("merges.txt");
  const Model model = Model::Load("base");
  EXPECT_EQ(model.Generate({.prompt = "ab 12", .length = 5, .temperature = 0}),
            " sé<|endoftext|>ab");
  EXPECT_EQ(model.Generate({.length = 3, .temperature = 0}), "ab 12");
  EXPECT_GT(MetricOf(model.Test("text"), "accuracy"), 0.9);

  Edit(R"(vocab_path: "vocab.json" merges_path: "merges.txt")", "");
  EXPECT_TRUE(Refused({}, {PlaceOf("text_conf"), "vocab_path and merges_path", "--weights"}));
  EXPECT_TRUE(WeightsOf(Train({"checkpoint_path=base", "train_steps=0"}).model) ==
              WeightsOf("base/model.safetensors"));
}

TEST_F(BytePairText, MisplacedAndMissingFilesAreLocated) {
  EXPECT_TRUE(Refused({"layer.data.text_conf.unit=kBytes"}, {"are for unit: kBytePairs"}));
  fs::remove("merges.txt");
  EXPECT_TRUE(Refused({}, {PlaceOf("merges_path"), "cannot open"}));
  Edit("merges_path: \"merges.txt\"", "");
  EXPECT_TRUE(Refused({}, {PlaceOf("text_conf"), "needs both"}));
}

TEST_F(BytePairText, JsonStaysValidWithPartsOfCharacters) {
  Train({"train_steps=0"});
  const std::string options = "generate run --prompt a --length 200";
  const std::string printed = Singa(options).out;
  EXPECT_TRUE(Says(printed, {"\\x"})) << "a part of a character is escaped";
  EXPECT_NO_THROW(std::ignore = nlohmann::json(printed).dump());
  const std::string text = nlohmann::json::parse(Singa(options + " --json").out).at("text");
  EXPECT_TRUE(Says(text, {"\uFFFD"}));
}

}  // namespace
}  // namespace singa::test
