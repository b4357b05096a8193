// Generating with a model that has a tokenizer.json, from C++ and by `singa generate`.

#include <nlohmann/json.hpp>

#include <cmath>

#include "language/tiny_chats.h"
#include "predict/sampling.h"
#include "support/command.h"

namespace singa::test {
namespace {

class Generating : public TinyChats {
 protected:
  static GenerateOptions Asking(const std::string& question, int64_t length = 12) {
    return {.length = length, .chat = {{"user", question}}};
  }
  static std::string TextOf(const Model& model, const std::vector<int32_t>& ids) {
    std::string text;
    for (const int32_t id : ids) text += model.TokenText(id);
    return text;
  }
  static std::vector<Generation> ForFile(const Model& model, const fs::path& file,
                                         const GenerateOptions& options) {
    std::vector<Generation> results;
    model.GenerateFile(file, options, [&](const Generation& result) {
      results.push_back(result);
      return true;
    });
    return results;
  }
  static Outcome Generate(Strings arguments) {
    arguments.insert(arguments.begin(), {"generate", "--device", "cpu", "--threads", "1"});
    return Command(arguments, {}).Finish();
  }
  /// Makes a run that knows two answers by heart.
  static void TuneOnTwoChats() {
    WriteFile("chats.jsonl",
              ChatLine("The sea?", "The sea is blue.") + ChatLine("The coal?", "black"));
    Tune();
  }
  /// How often each token is chosen, over evenly spread random numbers.
  static std::vector<int> Draws(const std::vector<float>& probabilities,
                                const GenerateOptions& options, int draws) {
    std::vector<int> counts(probabilities.size());
    for (int i = 0; i < draws; ++i) {
      std::vector<float> scores = probabilities;
      for (float& score : scores) score = std::log(score);
      ++counts[SampleToken(scores, {}, options, 1, (i + 0.5) / draws)];
    }
    return counts;
  }
};

// The ids are those of transformers' generate, with do_sample=False.
TEST_F(Generating, GreedyAnswersAndThePenaltyAreThoseOfTransformers) {
  const Model llama = Open(Published("llama3"));
  const Model gpt2 = Open(Published("gpt2"));
  GenerateOptions options = Asking("The sea?");
  EXPECT_EQ(llama.Generate(options),
            TextOf(llama, {194, 21, 3, 273, 248, 58, 108, 108, 194, 248, 258, 69}));
  EXPECT_EQ(gpt2.Generate(options),
            TextOf(gpt2, {201, 201, 146, 146, 146, 146, 35, 201, 146, 146, 146, 146}));
  options.repetition_penalty = 1.8;
  EXPECT_EQ(llama.Generate(options),
            TextOf(llama, {194, 21, 3, 273, 248, 58, 108, 276, 278, 259, 121, 132}));
  EXPECT_EQ(gpt2.Generate(options),
            TextOf(gpt2, {146, 35, 42, 158, 27, 253, 267, 299, 264, 248, 230, 291}));
}

TEST_F(Generating, ThePenaltyAppliesOnceAndLowersScoresOfEitherSign) {
  std::vector<float> scores{4, -1, 3, -2};
  const std::vector<float> text{0, 1, 0, 0};
  EXPECT_EQ(SampleToken(scores, text, {.repetition_penalty = 2}, 0, 0.5), 2);
  EXPECT_EQ(scores, (std::vector<float>{2, -2, 3, -2}));
}

TEST_F(Generating, TopPKeepsTheFewestTokensThatReachIt) {
  const std::vector<float> p{0.15F, 0.5F, 0.05F, 0.3F};
  EXPECT_EQ(Draws(p, {.top_p = 0.4}, 80), (std::vector{0, 80, 0, 0}));
  EXPECT_EQ(Draws(p, {.top_p = 0.7}, 80), (std::vector{0, 50, 0, 30}));
  EXPECT_EQ(Draws(p, {.top_p = 0.81}, 95), (std::vector{15, 50, 0, 30}));
  // After top-k, the likeliest has 0.625 of what is left.
  EXPECT_EQ(Draws(p, {.top_k = 2, .top_p = 0.6}, 80), (std::vector{0, 80, 0, 0}));
  const std::vector<int> many = Draws(std::vector(1000, 0.001F), {.top_p = 0.6995}, 700);
  EXPECT_EQ(std::count(many.begin() + 300, many.end(), 1), 700);
}

TEST_F(Generating, AChatIsGreedyUnlessAWayOfDrawingIsChosen) {
  const Model model = Open(Published("llama3"));
  GenerateOptions options = Asking("The sea?");
  const std::string greedy = model.Generate(options);
  options.seed = 5;
  EXPECT_EQ(model.Generate(options), greedy);
  options.top_p = 0.9;
  const std::string drawn = model.Generate(options);
  EXPECT_NE(drawn, greedy);
  options.temperature = 1;
  EXPECT_EQ(model.Generate(options), drawn);
}

TEST_F(Generating, ABatchEqualsEachPromptAloneAndWithoutTheCache) {
  std::string lines;
  for (int i = 0; i < 35; ++i) lines += std::string(1 + i * 7 % 40, 'a') + " sea?\n";
  WriteFile("prompts.txt", lines);
  for (const char* family : {"llama3", "mistral", "qwen3-lora", "gpt2"}) {
    const Model model = Open(Published(family));
    GenerateOptions options{.length = 6, .temperature = 0.7, .seed = 2};
    const std::vector<Generation> batch = ForFile(model, "prompts.txt", options);
    ASSERT_EQ(batch.size(), 35U);
    for (const size_t i : {0, 11, 17, 31, 34}) {
      options.chat = {{"user", Split(lines)[i]}};
      for (const bool cache : {true, false}) {
        options.cache = cache;
        EXPECT_EQ(model.Generate(options), batch[i].text) << family << " " << i << " " << cache;
      }
    }
  }
}

TEST_F(Generating, EndsAtAnEndTokenWhichIsNoPartOfTheText) {
  TuneOnTwoChats();
  const Generation whole = Open("run").GenerateOne(Asking("The sea?", 9));
  EXPECT_EQ(std::tie(whole.text, whole.tokens, whole.finished, whole.truncated),
            std::tuple("The sea is blue.", 9, true, false));
  const Generation cut = Open("run").GenerateOne(Asking("The sea?", 8));
  EXPECT_EQ(std::tie(cut.text, cut.tokens, cut.finished, cut.truncated),
            std::tuple("The sea is blue.", 8, false, true));
  // 261 is " is".
  EXPECT_EQ(Open("run", {"layer.data.text_conf.end_token_id=261"}).Generate(Asking("The sea?")),
            "The sea");
}

TEST_F(Generating, NoPartOfAStopStringIsStreamed) {
  TuneOnTwoChats();
  const Model model = Open("run");
  const auto pieces = [&](const Strings& stop, int64_t length) {
    Strings streamed;
    GenerateOptions options = Asking("The sea?", length);
    options.stop = stop;
    options.on_token = [&](std::string_view piece) { streamed.emplace_back(piece); };
    streamed.push_back("=" + model.Generate(options));
    return streamed;
  };
  EXPECT_EQ(pieces({"blue", "a is b"}, 12), (Strings{"The", " se", "=The se"}));
  EXPECT_EQ(pieces({"a is red"}, 4), (Strings{"The", " se", "a is b", "=The sea is b"}));
  EXPECT_EQ(pieces({"a is red"}, 3), (Strings{"The", " se", "a is", "=The sea is"}));
}

TEST_F(Generating, StopsWhereTheContextIsFull) {
  // The context has 256 tokens, and each ~ is one.
  const Model model = Open(Published("gpt2"));
  for (const bool cache : {true, false}) {
    const Generation result =
        model.GenerateOne({.prompt = std::string(250, '~'), .temperature = 0, .cache = cache});
    EXPECT_EQ(std::tie(result.tokens, result.truncated), std::tuple(7, true));
  }
  EXPECT_TRUE(Refuses([&] { model.Generate({.prompt = std::string(257, '~')}); },
                      {"257 tokens", "at most 256"}));
  EXPECT_TRUE(Says(Generate({Published("gpt2"), "--prompt", std::string(256, '~')}).err,
                   {"after 1 token because the model's context is full"}));
}

TEST_F(Generating, TheCommandPrintsTheAnswerAloneAndSaysIfItIsCut) {
  TuneOnTwoChats();
  const Outcome whole = Generate({"run", "--chat", "The sea?"});
  EXPECT_EQ(whole.out + whole.err, "The sea is blue.\n");
  EXPECT_EQ(Generate({"run", "--stop", "x", "--stop", " is", "--chat", "The sea?"}).out,
            "The sea\n");
  const Outcome cut = Generate({"run", "--chat", "The sea?", "--length", "2", "--json"});
  EXPECT_EQ(cut.out, R"({"prompt":"The sea?","text":"The sea","tokens":2,"finished":false})"
                     "\n");
  EXPECT_TRUE(Says(cut.err, {"cut after 2 tokens by --length"}));
}

TEST_F(Generating, PromptsComeFromLinesChatsOrATable) {
  TuneOnTwoChats();
  WriteFile("prompts", "\xEF\xBB\xBFThe sea?\r\n\r\nThe coal?");
  WriteFile("PROMPTS.CSV", "Prompt\nThe sea?\nThe coal?\n");
  for (const char* file : {"prompts", "PROMPTS.CSV", "chats.jsonl"})
    EXPECT_EQ(Generate({"run", "--prompts", file}).out,
              "> The sea?\nThe sea is blue.\n\n> The coal?\nblack\n")
        << file;
  const auto second = [](const Outcome& outcome) {
    return nlohmann::json::parse(Split(outcome.out).at(1));
  };
  EXPECT_EQ(second(Generate({"run", "--prompts", "prompts", "--json"}))["source"], "prompts:3");
  EXPECT_EQ(second(Generate({"run", "--prompts", "chats.jsonl", "--json"}))["expected"], "black");
  WriteFile("old.txt", "a\ncaf\xe9\n");
  EXPECT_EQ(
      second(Generate({"run", "--prompts", "old.txt", "--json", "--encoding", "latin1"}))["prompt"],
      "café");

  WriteFile("bad.jsonl", ReadFile("chats.jsonl") + "{\"messages\": 3}\n");
  const Outcome bad = Generate({"run", "--prompts", "bad.jsonl"});
  EXPECT_EQ(std::tie(bad.status, bad.out), std::tuple(2, ""));
  EXPECT_TRUE(Says(bad.err, {"bad.jsonl:3"}));
}

TEST_F(Generating, ASystemTurnIsUsedOrRefused) {
  const Model model = Open(Published("llama3"));
  const GenerateOptions brief{.length = 12, .chat = {{"system", "Be brief."}}};
  const std::string wanted =
      model.Generate({.prompt = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nThe "
                                "sea?<|im_end|>\n<|im_start|>assistant\n",
                      .length = 12,
                      .temperature = 0});
  ASSERT_NE(wanted, model.Generate(Asking("The sea?")));
  WriteFile("rows.jsonl", R"({"prompt": "The sea?"} {"prompt": "The sea?", "system": "Be long."})");
  const std::vector<Generation> results = ForFile(model, "rows.jsonl", brief);
  EXPECT_EQ(results.at(0).text, wanted);
  EXPECT_EQ(results.at(1).text, wanted);
  EXPECT_NE(Generate({Published("llama3"), "--chat", "The sea?", "--system", "Be brief."}).out,
            Generate({Published("llama3"), "--chat", "The sea?"}).out);

  WriteFile("texts.jsonl", R"({"text": "The sea"})");
  EXPECT_TRUE(
      Refuses([&] { ForFile(model, "texts.jsonl", brief); }, {"texts.jsonl:1", "system turn"}));
  EXPECT_TRUE(Says(Generate({Published("llama3"), "--prompt", "a", "--system", "b"}).err,
                   {"needs --chat"}));
  fs::copy(Published("llama3"), "deaf");
  WriteFile("deaf/chat_template.jinja", "{{ messages[-1].content }}");
  EXPECT_TRUE(
      Says(Generate({"deaf", "--chat", "a", "--system", "b"}).err, {"leaves out the system turn"}));
}

}  // namespace
}  // namespace singa::test
