// The fast paths that packed tokens take on a GPU: bfloat16 throughout, fused attention and replay.

#include "language/tiny_models.h"
#include "net/input/input_layer.h"
#include "run/training.h"
#include "singa/job.pb.h"
#include "support/gpus.h"

namespace singa::test {
namespace {

class PackedOnAGpu : public TinyLanguageJob {
 protected:
  void SetUp() override {
    SINGA_NEED_DEVICE("simulated:0");
    device = "simulated:0";
    Edit("job.conf", "kAdamW learning_rate { base_lr: 0.001", "kSGD learning_rate { base_lr: 0.02");
  }

  /// Returns the norm of the difference between one step in bf16 and one on the CPU, over the norm
  /// of the CPU's.
  double ErrorOfAStep(const Strings& job) {
    const auto after = [&](const char* on, const char* precision, const char* steps) {
      Strings overrides = job;
      overrides.insert(overrides.end(), {precision, steps});
      device = on;
      Train(overrides);
      return WeightsIn();
    };
    const std::vector<float> start = after("cpu", "precision=kFloat32", "train_steps=0");
    const std::vector<float> wanted = after("cpu", "precision=kFloat32", "train_steps=1");
    const std::vector<float> got = after("simulated:0", "precision=kBF16", "train_steps=1");
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < start.size(); ++i) {
      error += std::pow(got.at(i) - wanted.at(i), 2);
      norm += std::pow(wanted.at(i) - start[i], 2);
    }
    return std::sqrt(error / norm);
  }

  /// A gradient has passed through up to 64 roundings, whose errors add up like random numbers.
  static constexpr double kLimit = 8 * 0x1p-8;
};

TEST_F(PackedOnAGpu, AStepInBf16FusesAttentionAndFollowsTheCpu) {
  for (const Strings& job : {Strings{From("qwen3-lora")},
                             {From("gpt2-lora")},
                             {From("qwen2"), "lora_conf="},
                             {From("gpt2"), "lora_conf="},
                             {From("qwen3-lora"), "optimize.pack=false"},
                             {From("qwen3-lora"), "neuralnet.recompute=true"}}) {
    SCOPED_TRACE(job.front() + " " + job.back());
    const int64_t before = SimulatorCounters().attention_passes;
    EXPECT_LT(ErrorOfAStep(job), kLimit);
    EXPECT_GE(SimulatorCounters().attention_passes - before, 4);
  }
}

TEST_F(PackedOnAGpu, AStepInBf16WithoutTheFusedKernelFollowsTheCpu) {
  const int64_t before = SimulatorCounters().attention_passes;
  EXPECT_LT(ErrorOfAStep({From("qwen3-lora"), "optimize.fuse=false"}), kLimit);
  EXPECT_EQ(SimulatorCounters().attention_passes, before);
}

TEST_F(PackedOnAGpu, ABatchOfShortRowsIsNotPaddedToTheLongestOfAll) {
  std::string chats;
  for (const std::string& prompt : Strings{"a", "bc", "d", "efg", std::string(2200, '#')})
    chats += nlohmann::json{{"prompt", prompt}, {"completion", "sea"}}.dump() + "\n";
  WriteFile("chats.jsonl", chats);
  WriteFile("job.conf", R"(updater { learning_rate { base_lr: 0.1 } }
    neuralnet {
      layer { name: "data" type: kTextInput store_conf { path: "chats.jsonl" batchsize: 4 shuffle: false }
              text_conf { unit: kTokenizer tokenizer_path: "llama/tokenizer.json" length: 2300
                          chat_template: "{% for m in messages %}{{ m.content }}|{% endfor %}" } }
      layer { type: kEmbedding embedding_conf { feature_dim: 8 } }
      layer { type: kGroupedAttention attention_conf { num_heads: 8 num_kv_heads: 2 head_size: 64 causal: true } }
      layer { type: kDense } layer { type: kSoftmaxLoss } })");
  const int64_t before = SimulatorCounters().attention_passes;
  EXPECT_LT(ErrorOfAStep({}), kLimit);
  EXPECT_EQ(SimulatorCounters().attention_passes, before);
}

TEST_F(PackedOnAGpu, Bf16PacksEveryModelAndWidensNothingBetweenItsProducts) {
  // The first has grouped keys, and the second as many as it has queries.
  Edit("llama/config.json", "\"num_key_value_heads\": 2", "\"num_key_value_heads\": 4");
  for (const char* model : {"qwen3", "llama"}) {
    const Job job = Job::FromFile("job.conf", Strings{From(model)});
    NetSetup setup = NetSetupOf(job.proto(), NetPhase::kTrain);
    setup.data = CatalogOf(job);
    setup.device = Device::Open({.name = device, .precision = Precision::kBF16});
    const auto net = BuildNet(job.proto(), setup);
    EXPECT_NE(dynamic_cast<InputLayer&>(net->layer("data")).packed(), nullptr) << model;
    std::set<std::string_view> narrow;
    for (const Layer* layer : net->layers()) {
      for (const auto& node : layer->state().subgraph->nodes) {
        if (!node->outputs.empty() && node->outputs[0]->format.dtype == DType::kBFloat16)
          narrow.insert(node->op->traits().name);
      }
    }
    for (const char* name : {"LowRank", "Rope", "Attention", "SwiGlu"})
      EXPECT_TRUE(narrow.contains(name)) << model << " " << name;
  }
}

TEST_F(PackedOnAGpu, DropoutDrawsTheMasksOfTheCpuInLaunchesThatDoNotGrowWithTheRows) {
  const Strings job = {From("qwen3-lora"),   "lora_conf.dropout=0.5",
                       "train_steps=2",      "updater.accumulate=2",
                       "precision=kFloat32", "layer.data.text_conf.chat_template=''"};
  std::string chats;
  for (int i = 0; i < 70; ++i) {
    chats += nlohmann::json{{"prompt", fmt::to_string(i % 10)},
                            {"completion", std::string(i % 3 + 1, '#')}}
                 .dump() +
             "\n";
  }
  WriteFile("chats.jsonl", chats);
  const auto train = [&](int rows) {
    Strings overrides = job;
    overrides.push_back(fmt::format("layer.data.store_conf.batchsize={}", rows));
    const int64_t before = SimulatorCounters().kernel_launches;
    Train(overrides);
    return SimulatorCounters().kernel_launches - before;
  };
  const int64_t for_four = train(4);
  EXPECT_LT(train(12), for_four + for_four / 10);
  train(35);  // These are too many for one launch.
  const std::vector<float> on_gpu = WeightsIn();
  device = "cpu";
  train(35);
  EXPECT_TRUE(AllNear(on_gpu, WeightsIn(), 1e-6));
}

TEST_F(PackedOnAGpu, OnlyFullBatchesAreReplayedAndGiveTheSameBits) {
  // Of every eight rows, one is too short to fill its length.
  std::string texts;
  for (int i = 0; i < 16; ++i) {
    const std::string text = i % 8 == 7 ? "a" : fmt::format("{:07}", i * 613 * 613);
    texts += nlohmann::json{{"text", text}}.dump() + "\n";
  }
  WriteFile("chats.jsonl", texts);
  const auto train = [&](const char* replay) {
    std::vector<float> results =
        Train({From("qwen3-lora"), "precision=kBF16", "train_steps=8", replay,
               "layer.data.store_conf.batchsize=2", "layer.data.text_conf.length=7"});
    std::ranges::copy(WeightsIn(), std::back_inserter(results));
    return results;
  };
  const int64_t before = SimulatorCounters().graph_launches;
  EXPECT_EQ(train("optimize.replay=true"), train("optimize.replay=false"));
  // Six batches are full, and the first of them runs as it is.
  EXPECT_EQ(SimulatorCounters().graph_launches - before, 5);
  EXPECT_EQ(notices, "");
}

}  // namespace
}  // namespace singa::test
