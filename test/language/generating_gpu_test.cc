// Generating on a GPU, which keeps the cache and replays the pass for each token.

#include <fmt/format.h>

#include "language/tiny_chats.h"
#include "support/gpus.h"

namespace singa::test {
namespace {

class GeneratingOnAGpu : public TinyChats {
 protected:
  void SetUp() override { SINGA_NEED_DEVICE("simulated:0"); }

  static Model OnGpu(const fs::path& path, Precision precision, const Strings& overrides = {}) {
    return Model::Load(
        path, {.device = {.name = "simulated:0", .precision = precision}, .overrides = overrides});
  }
  static Strings Answers(const Model& model, int64_t length) {
    Strings answers;
    model.GenerateFile("prompts.txt", {.length = length}, [&](const Generation& result) {
      answers.push_back(result.text);
      return true;
    });
    return answers;
  }
};

TEST_F(GeneratingOnAGpu, GivesTheAnswersOfTheCpuToPromptsOfAnyLength) {
  WriteFile("prompts.txt", "The sea?\nA\nWhat is the colour of the coal?\n");
  for (const char* family : {"gpt2", "mistral", "qwen3"}) {
    EXPECT_EQ(Answers(OnGpu(Published(family), Precision::kFloat32), 8),
              Answers(Open(Published(family)), 8))
        << family;
  }
}

TEST_F(GeneratingOnAGpu, InBf16ItUsesTheFusedKernelAndRoundsNoWeightAgain) {
  WriteFile("chats.jsonl",
            ChatLine("The sea?", "The sea is blue.") + ChatLine("The coal?", "black"));
  Tune();
  WriteFile("prompts.txt", "The sea?\nThe coal?\n");
  const Model model = OnGpu("run", Precision::kBF16);
  const simulator::Counters before = SimulatorCounters();
  EXPECT_EQ(Answers(model, 20), (Strings{"The sea is blue.", "black"}));
  const simulator::Counters first = SimulatorCounters();
  EXPECT_GT(first.attention_passes, before.attention_passes);
  EXPECT_EQ(first.float_products, before.float_products);
  Answers(model, 20);
  EXPECT_LT(SimulatorCounters().kernel_launches - first.kernel_launches,
            first.kernel_launches - before.kernel_launches);
}

TEST_F(GeneratingOnAGpu, EachFurtherTokenIsOneReplay) {
  const Model model = OnGpu(Published("qwen3"), Precision::kFloat32);
  const auto cost = [&](int64_t length) {
    const simulator::Counters before = SimulatorCounters();
    model.Generate({.prompt = "The sea", .length = length, .temperature = 0});
    const simulator::Counters after = SimulatorCounters();
    return std::pair(after.graph_launches - before.graph_launches,
                     after.plain_gemms - before.plain_gemms);
  };
  const auto [few_replays, few_products] = cost(4);
  // The prompt gives the first token, and the pass for the second runs as it is.
  EXPECT_EQ(few_replays, 2);
  EXPECT_EQ(cost(11), std::pair(int64_t{9}, few_products));
}

}  // namespace
}  // namespace singa::test
