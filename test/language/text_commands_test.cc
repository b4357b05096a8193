// tokenize, test, predict and report on language models.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "language/tiny_chats.h"
#include "support/command.h"

namespace singa::test {
namespace {

class TextCommands : public TinyChats {
 protected:
  using Value = nlohmann::json;

  static Outcome Run(const std::string& line) {
    return Singa(line, {.environment = {"SINGA_DEVICE=cpu", "OMP_NUM_THREADS=1"}});
  }
  static Value Parsed(const std::string& line) {
    const Outcome outcome = Run(line + " --json");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Value::parse(outcome.out);
  }
  /// Makes a short path lead to a published model.
  static void Link(const std::string& name) { fs::create_symlink(Published(name), name); }
  static Value Expected() { return Value::parse(ReadFile(Published("expected.json"))); }

  /// Makes an untrained run whose vocabulary is "abc" and a newline, with windows of 4.
  static void MakeCharacterModel() {
    WriteFile("abc.txt", "abcabc\nabcabc\n");
    WriteFile("job.conf", R"(train_steps: 0 neuralnet {
        layer { type: kTextInput store_conf { path: "abc.txt" batchsize: 1 } text_conf { length: 4 } }
        layer { type: kEmbedding embedding_conf { feature_dim: 4 } }
        layer { type: kDense } layer { type: kSoftmaxLoss } })");
    ASSERT_EQ(Run("train job.conf -o run").status, 0);
  }

  /// The cells of the report's table of answers, without their small print.
  static std::vector<Strings> AnswerRows(const std::string& page) {
    std::vector<Strings> rows;
    size_t at = page.find("<h3>Answers");
    while ((at = page.find("<tr><td>", at)) != std::string::npos) {
      const size_t end = page.find("</tr>", at);
      rows.emplace_back();
      while ((at = page.find("<td>", at)) < end) {
        at += 4;
        rows.back().push_back(page.substr(at, page.find('<', at) - at));
      }
      at = end;
    }
    return rows;
  }

  static constexpr const char* kText =
      "What colour is the sea? The sea is blue, and a leaf is green. Is the coal red or black?";
};

TEST_F(TextCommands, TokenizeTakesAFileByteForByteAndNeedsOnlyATokenizer) {
  WriteFile("bare/tokenizer.json", ReadFile(Published("llama/tokenizer.json")));
  fs::copy(Published("llama"), "weightless");
  fs::remove("weightless/model.safetensors");
  WriteFile("text.txt",
            "The sea\r\n is \xEF\xBB\xBF"
            "blue");
  const Value ids{275, 307, 204, 201, 261, 223, 174, 122, 126, 68, 78, 87, 71};  // The library's.
  EXPECT_EQ(Parsed("tokenize bare text.txt"), Value({{"ids", ids}}));
  EXPECT_EQ(Parsed("tokenize weightless text.txt")["ids"], ids);
  EXPECT_TRUE(Says(Run("tokenize bare text.txt").out,
                   {"text.txt: 13 tokens\n", "307   \" sea\"\n", "204   \"\\r\"\n"}));
  WriteFile("empty.txt", "");
  EXPECT_EQ(Parsed("tokenize bare empty.txt")["ids"], Value::array());

  WriteFile("rows.jsonl", "{\"text\": \"\"}\n{\"text\": \"\\r\\n\"}\n{\"text\": \"The sea?\"}\n");
  Value lines;
  for (const std::string& line : Split(Run("tokenize bare rows.jsonl --lines").out))
    lines.push_back(Value::parse(line)["ids"]);
  EXPECT_EQ(lines, Value::parse("[[], [204, 201], [275, 307, 33]]"));
  WriteFile("rows.jsonl", "{\"text\": \"a\"}\n{\"txt\": \"a\"}\n");
  EXPECT_TRUE(
      Says(Run("tokenize bare rows.jsonl --lines").err, {"rows.jsonl:2: a row must have a text"}));
}

TEST_F(TextCommands, TokenizeMarksTheTokensThatAreTrainedOn) {
  WriteFile("chats.jsonl", ChatLine("The sea?", "The sea") + ChatLine(std::string(30, '~'), "The"));
  Tune({"train_steps=1", "layer.data.text_conf.length=40", "lora_conf={}"});
  const Value tokens = Parsed("tokenize run chats.jsonl");
  Value trained;
  for (size_t i = 0; i < tokens["ids"].size(); ++i) {
    if (tokens["trained"].at(i)) trained.push_back(tokens["ids"][i]);
  }
  EXPECT_EQ(trained, Value({275, 307, 2}));
  EXPECT_EQ(tokens["sequences"][0], Value({{"source", "chats.jsonl:1"}, {"tokens", 30}}));
  const Outcome shown = Run("tokenize run/checkpoint/step1 chats.jsonl");
  EXPECT_TRUE(Says(shown.out, {"201   \"\\n\"\n    275 * \"The\"\n"}));
  EXPECT_TRUE(Says(shown.err, {"chats.jsonl:2: training leaves it out"}));
  EXPECT_EQ(Parsed("tokenize base chats.jsonl")["ids"], tokens["ids"]);
}

TEST_F(TextCommands, TokenizeKnowsCharacters) {
  MakeCharacterModel();
  WriteFile("new.txt", "cab\n");
  EXPECT_EQ(Parsed("tokenize run new.txt")["ids"], Value({3, 1, 2, 0}));
}

TEST_F(TextCommands, ExactMatchCountsWholeLastAnswers) {
  WriteFile("chats.jsonl",
            ChatLine("The sea?", "The sea is blue.") + ChatLine("The coal?", "black"));
  Tune();
  WriteFile("test.jsonl", ChatLine("The sea?", "The sea is blue.") +
                              ChatLine("The coal?", " black\\n") +
                              ChatLine("The sea?", "The sea is") + ChatLine("The coal?", "black.") +
                              ChatLine("The coal?", "Black"));
  Value result = Parsed("test run test.jsonl --generate");
  EXPECT_EQ(result["exact_match"], 0.4);
  result.erase("exact_match");
  EXPECT_EQ(result, Parsed("test run test.jsonl"));
  WriteFile("text.txt", kText);
  EXPECT_TRUE(Says(Run("test run text.txt --generate").err, {"exact_match needs"}));
}

TEST_F(TextCommands, ExactMatchAndTheReportUseOnlyHeldOutChats) {
  // Each answer is its chat's own, so only one that was trained on can be right.
  std::string chats;
  for (char c = 'a'; c < 'a' + 12; ++c)
    chats += ChatLine(std::string(1, c), std::string(2, static_cast<char>(c - 32)));
  WriteFile("chats.jsonl", chats);
  Tune({"layer.data.store_conf.validation_fraction=0.3", "train_steps=250"});
  fs::remove("run/best.safetensors");
  const Value held_out = Parsed("test run --generate");
  const size_t count = held_out["samples"];
  EXPECT_EQ(held_out["exact_match"], 0);
  EXPECT_DOUBLE_EQ(Parsed("test run chats.jsonl --generate")["exact_match"],
                   (12.0 - static_cast<double>(count)) / 12);

  ASSERT_EQ(Run("report run -o page.html").status, 0);
  const std::vector<Strings> rows = AnswerRows(ReadFile("page.html"));
  ASSERT_EQ(rows.size(), count);
  for (const Strings& row : rows) {
    ASSERT_EQ(row.size(), 4U);
    EXPECT_EQ(row[1], std::string(2, static_cast<char>(row[0][0] - 32)));
    EXPECT_NE(row[3], row[1]);
  }
  fs::remove_all("base");
  ASSERT_EQ(Run("report run -o page.html").status, 0);
  EXPECT_TRUE(Says(ReadFile("page.html"), {"no answers from before training"}));
  EXPECT_EQ(AnswerRows(ReadFile("page.html")).at(0), (Strings{rows[0][0], rows[0][1], rows[0][3]}));
}

TEST_F(TextCommands, TheReportShowsAnswersWithAndWithoutTheAdapters) {
  WriteFile("chats.jsonl", ChatLine("The <b>?", "black"));
  Tune();
  WriteFile("blue.jsonl", ChatLine("The <b>?", "blue"));
  WriteFile("job.conf", R"(train_steps: 60 lora_conf { rank: 4 }
      updater { type: kAdamW learning_rate { base_lr: 0.01 } } neuralnet {
      layer { name: "data" type: kTextInput store_conf { path: "blue.jsonl" batchsize: 1 } include: kTrain }
      layer { name: "data" type: kTextInput store_conf { path: "blue.jsonl" batchsize: 1 } include: kTest }
      layer { name: "model" type: kPretrained pretrained_conf { path: "run" } }
      layer { name: "loss" type: kSoftmaxLoss } })");
  const Outcome trained = Run("train job.conf -o lora");
  ASSERT_EQ(trained.status, 0) << trained.err;
  fs::remove_all("run");
  EXPECT_EQ(Run("report lora -o page.html").err, "");
  const std::string page = ReadFile("page.html");
  EXPECT_EQ(AnswerRows(page),
            (std::vector<Strings>{{"The &#60;b&#62;?\n", "blue", "black", "blue"}}));
  // 320 * 32 + 2 * (9216 + 64) + 32, and 2 * 4 * (2 * 64 + 2 * 48 + 3 * 96).
  EXPECT_TRUE(Says(page, {"28.8 k parameters", "14 adapters with 4.1 k parameters"}));

  fs::remove_all("lora/checkpoint");
  fs::remove("lora/model.safetensors");
  ASSERT_EQ(Run("report lora -o page.html --no-test").err, "");
  EXPECT_TRUE(Says(ReadFile("page.html"), {"28.8 k parameters"}));
}

TEST_F(TextCommands, TestGivesTheSameLossWithSharedAndCopiedWeights) {
  // The first step of PEFT's training measures the first four chats.
  const Strings chats = Split(ReadFile("chats.jsonl"));
  WriteFile("four.jsonl", chats[0] + "\n" + chats[1] + "\n" + chats[2] + "\n" + chats[3]);
  for (const int threads : {1, 2}) {
    const Model model =
        Model::Load(Published("llama-lora"), {.device = {.name = "cpu", .threads = threads}});
    EXPECT_NEAR(model.Test("four.jsonl").Find("loss").value_or(0),
                Expected()["llama-lora"]["losses"][0], 1e-4);
  }
}

TEST_F(TextCommands, PredictGivesTheLogitsOfTheRealTokens) {
  WriteFile("text.txt", kText);
  for (const std::string family : {"mistral", "gpt2"}) {
    Link(family);
    const Value rows = Parsed("predict " + family + " text.txt --output model")["predictions"];
    ASSERT_EQ(rows.size(), 1U);
    EXPECT_EQ(rows[0]["ids"], Expected()["ids"]);
    const std::vector<float> values = rows[0]["values"];
    const std::vector<float> logits = Expected()[family]["logits"];
    ASSERT_EQ(values.size(), logits.size() / 4 * 320);
    for (size_t i = 0; i < logits.size(); ++i)
      EXPECT_NEAR(values[i / 4 * 320 + i % 4], logits[i], 1e-4) << family << i;

    const Strings lines = Split(Run("predict " + family + " text.txt --output model").out);
    EXPECT_EQ(lines.size(), logits.size() / 4 + 1);
    EXPECT_TRUE(lines.at(0).starts_with("input,row,position,token,y0,y1,"));
    EXPECT_TRUE(lines.at(2).starts_with(fmt::format("text.txt,1,2, colour,{},", values[320])));

    const Value top = Parsed("predict " + family + " text.txt --top 2")["predictions"][0]["top"];
    ASSERT_EQ(top.size(), lines.size() - 1);
    for (size_t i = 0; i < top.size(); ++i) {
      const auto row = std::span(values).subspan(i * 320, 320);
      const auto best = std::ranges::max_element(row);
      double sum = 0;
      for (const float score : row) sum += std::exp(score - *best);
      EXPECT_EQ(top[i][0]["class_index"], best - row.begin());
      EXPECT_NEAR(top[i][0]["probability"], 1 / sum, 1e-5);
    }
  }
}

TEST_F(TextCommands, PredictStartsAfreshForEachTextAndWindow) {
  WriteFile("texts.jsonl", R"({"text": "The sea?The sea?The"} {"text": "The sea?"})");
  std::vector<std::vector<float>> rows;
  Open(Published("llama"), {"layer.data.text_conf.length=3"})
      .PredictFiles(std::vector<fs::path>{"texts.jsonl"}, [&](const Prediction& result) {
        rows.emplace_back(result.values.begin(), result.values.end());
      });
  ASSERT_EQ(rows.size(), 2U);
  ASSERT_EQ(rows[0].size(), 7U * 320);
  ASSERT_EQ(rows[1].size(), 3U * 320);
  for (size_t i = 0; i < rows[0].size(); ++i)
    ASSERT_NEAR(rows[0][i], rows[1][i % rows[1].size()], 1e-6) << i;
}

TEST_F(TextCommands, TopGivesTheLikeliestCharactersAtEachPosition) {
  MakeCharacterModel();
  WriteFile("new.txt", "cabca");
  const std::vector<float> p = Open("run").Predict(std::vector<float>{3, 1, 2, 3, 1, 0, 0, 0});
  const Value top = Parsed("predict run new.txt --top 1")["predictions"][0]["top"];
  ASSERT_EQ(top.size(), 5U);
  for (size_t i = 0; i < top.size(); ++i) {
    const auto row = std::span(p).subspan(i * 4, 4);
    const auto best = std::ranges::max_element(row);
    EXPECT_EQ(top[i][0]["class"], std::string(1, "\nabc"[best - row.begin()]));
    EXPECT_NEAR(top[i][0]["probability"], *best, 1e-6);
  }
  EXPECT_TRUE(
      Says(Run("predict run new.txt --top 2").out,
           {"input,row,position,token,class,probability,class2,probability2\nnew.txt,1,1,c,"}));
}

}  // namespace
}  // namespace singa::test
