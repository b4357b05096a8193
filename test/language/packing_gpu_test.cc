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
  for (const Strings& job : {Strings{From("llama-lora")},
                             {From("llama3-lora")},
                             {From("mistral-lora")},
                             {From("qwen2-lora")},
                             {From("qwen3-lora")},
                             {From("gpt2-lora")},
                             {From("qwen2"), "lora_conf="},
                             {From("gpt2"), "lora_conf="},
                             {From("qwen3-lora"), "optimize.pack=false"},
                             {From("qwen3-lora"), "neuralnet.recompute=true"}}) {
    SCOPED_TRACE(job.front() + " " + job.back());
    const simulator::Counters before = SimulatorCounters();
    EXPECT_LT(ErrorOfAStep(job), kLimit);
    EXPECT_GE(SimulatorCounters().attention_passes - before.attention_passes, 4);
    EXPECT_EQ(SimulatorCounters().float_products, before.float_products);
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
  // Rows of 2,300 places would take two batches each way.
  EXPECT_EQ(SimulatorCounters().attention_passes - before, 2);
}

TEST_F(PackedOnAGpu, AVocabularyOfAnySizeKeepsItsProductsAligned) {
  WriteFile("job.conf", R"(updater { learning_rate { base_lr: 0.1 } }
    neuralnet {
      layer { name: "data" type: kTextInput store_conf { path: "chats.jsonl" batchsize: 2 shuffle: false }
              text_conf { unit: kTokenizer tokenizer_path: "llama/tokenizer.json" length: 64
                          chat_template: "{% for m in messages %}{{ m.content }}|{% endfor %}" } }
      layer { type: kEmbedding embedding_conf { feature_dim: 8 } }
      layer { type: kDense innerproduct_conf { num_output: 1157 } } layer { type: kSoftmaxLoss } })");
  for (const char* packing : {"optimize.pack=true", "optimize.pack=false"}) {
    const int64_t before = SimulatorCounters().unaligned_products;
    EXPECT_LT(ErrorOfAStep({packing}), kLimit) << packing;
    EXPECT_EQ(SimulatorCounters().unaligned_products, before) << packing;
  }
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
    int wide_sums = 0;
    for (const Layer* layer : net->layers()) {
      for (const auto& node : layer->state().subgraph->nodes) {
        if (!node->outputs.empty() && node->outputs[0]->format.dtype == DType::kBFloat16)
          narrow.insert(node->op->traits().name);
        if (node->op->traits().name == "Binary" &&
            node->outputs[0]->format.dtype == DType::kFloat32)
          ++wide_sums;
      }
    }
    EXPECT_EQ(wide_sums, 0) << model;
    for (const char* name : {"LayerNorm", "LowRank", "Rope", "Attention", "SwiGlu"})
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
  train(35);
  const std::vector<float> on_gpu = WeightsIn();
  device = "cpu";
  train(35);
  EXPECT_TRUE(AllNear(on_gpu, WeightsIn(), 1e-6));
}

/// Texts whose batches of two have three buckets: short rows, a long one, and two that are full.
class InBuckets : public PackedOnAGpu {
 protected:
  InBuckets() {
    std::string texts;
    for (int i = 0; i < 18; ++i) {
      const std::array<int, 6> lengths = {3 + i / 6, 9 - i / 6, 70 + i, 2, 97, 97};
      std::string text;
      for (int k = 0; k < lengths[i % 6]; ++k) text += static_cast<char>('0' + (i + k * k) % 10);
      texts +=
          nlohmann::json{{"prompt", text.substr(0, 1)}, {"completion", text.substr(1)}}.dump() +
          "\n";
    }
    WriteFile("chats.jsonl", texts);
  }

  std::vector<float> Results(const Strings& more) {
    Strings overrides = {
        From("qwen3-lora"), "train_steps=9", "layer.data.store_conf.batchsize=2",
        "layer.data.text_conf.length=96",
        "layer.data.text_conf.chat_template='{% for m in messages %}{{ m.content }}{% endfor %}'"};
    overrides.insert(overrides.end(), more.begin(), more.end());
    std::vector<float> results = Train(overrides);
    std::ranges::copy(WeightsIn(), std::back_inserter(results));
    return results;
  }
};

TEST_F(InBuckets, EachIsRecordedOnceAndItsReplaysGiveTheSameBits) {
  for (const char* precision : {"precision=kFloat32", "precision=kBF16"}) {
    const int64_t before = SimulatorCounters().graph_launches;
    EXPECT_EQ(Results({precision}), Results({precision, "optimize.replay=false"})) << precision;
    // The first batch of each bucket runs as it is.
    EXPECT_EQ(SimulatorCounters().graph_launches - before, 9 - 3) << precision;
  }
}

TEST_F(InBuckets, TwoGpusReplayTogetherAndFollowTheCpu) {
  const ScopedVariable module("SINGA_CUDA_MODULE", ModulePath("simulated_cuda").c_str());
  device = "cpu";
  const std::vector<float> on_cpu = Results({"precision=kFloat32", "lora_conf.dropout=0.2"});
  device = "cuda:0,1";
  const int64_t before = SimulatorCounters().graph_launches;
  EXPECT_TRUE(
      AllNear(Results({"precision=kFloat32", "lora_conf.dropout=0.2", "optimize.replay=true"}),
              on_cpu, 1e-4));
  EXPECT_EQ(SimulatorCounters().graph_launches - before, 2 * (9 - 3));
}

}  // namespace
}  // namespace singa::test
