// A result does not depend on how the rows were computed: packed or padded, whole or shared out.

#include "language/tiny_models.h"
#include "net/input/input_layer.h"
#include "run/training.h"
#include "singa/job.pb.h"
#include "support/gpus.h"

namespace singa::test {
namespace {

class Packed : public TinyLanguageJob {
 protected:
  /// SGD shows a gradient of the wrong size, which Adam would hide.
  Packed() {
    Edit("job.conf", "kAdamW learning_rate { base_lr: 0.001", "kSGD learning_rate { base_lr: 0.02");
    Edit("job.conf", "train_steps: 10", "train_steps: 3");
    Edit("job.conf", " shuffle: false", " validation_fraction: 0.2");
  }

  /// Trains with `common` alone and padded, and then with each of the `ways`.
  void ExpectAlike(const Strings& common, const std::vector<Strings>& ways) {
    const auto train = [&](Strings overrides) {
      overrides.insert(overrides.begin(), common.begin(), common.end());
      std::vector<float> results = Train(overrides);
      results.push_back(static_cast<float>(result.validation.value().metrics.front().value));
      std::ranges::copy(WeightsIn(), std::back_inserter(results));
      return results;
    };
    const std::vector<float> padded = train({"optimize.pack=false"});
    for (const Strings& way : ways) EXPECT_TRUE(AllNear(train(way), padded, 2e-5)) << way.back();
  }

  static void AddDropout() {
    for (const char* key : {"attn_pdrop", "embd_pdrop", "resid_pdrop"})
      Edit("gpt2/config.json", fmt::format("{}\": 0.0", key), fmt::format("{}\": 0.2", key));
  }

  const std::vector<Strings> usual_ways = {
      {"optimize.pack=true"},
      {"cluster.nworkers_per_group=3", "cluster.nworkers_per_procs=3"},
      {"layer.data.store_conf.batchsize=1", "updater.accumulate=4"},
      {"neuralnet.recompute=true"},
      {"optimize.reuse_memory=false"},
      {"cluster.nworkers_per_group=3", "cluster.nworkers_per_procs=3", "cluster.bucket_kib=1",
       "neuralnet.recompute=true", "cluster.shard=kAll"},
      {"cluster.nworkers_per_group=2", "cluster.nworkers_per_procs=2",
       "layer.model.partition_dim=1"}};
};

TEST_F(Packed, AdaptersTrainAlikeInEveryWay) { ExpectAlike({From("qwen3-lora")}, usual_ways); }

TEST_F(Packed, AllTheWeightsTrainAlikeInEveryWay) {
  ExpectAlike({From("linear"), "lora_conf="}, usual_ways);
  ExpectAlike({From("qwen3"), "lora_conf="}, usual_ways);
}

TEST_F(Packed, DropoutDrawsByTheRowAndThePosition) {
  const std::vector<float> without = Train({From("gpt2-lora")});
  AddDropout();
  EXPECT_FALSE(AllNear(Train({From("gpt2-lora")}), without, 1e-2));
  ExpectAlike({From("gpt2-lora"), "lora_conf.dropout=0.3"}, usual_ways);
  ExpectAlike({From("gpt2"), "lora_conf="}, {{"optimize.pack=true"}});
}

TEST_F(Packed, TheHeadTakesManyTokensInChunks) {
  std::string text;
  for (int i = 0; i < 60; ++i) text += fmt::format("The sea {} is blue. ", i * i);
  WriteFile("book.txt", text);
  WriteFile("job.conf", R"(train_steps: 2 updater { learning_rate { base_lr: 0.5 } } disp_freq: 1
    neuralnet {
      layer { name: "data" type: kTextInput store_conf { path: "book.txt" batchsize: 3 validation_fraction: 0.3 }
              text_conf { unit: kTokenizer tokenizer_path: "llama/tokenizer.json" length: 40 } }
      layer { type: kEmbedding embedding_conf { feature_dim: 2 } }
      layer { type: kPositionEmbedding }
      layer { name: "head" type: kDense innerproduct_conf { num_output: 200000 } }
      layer { type: kSoftmaxLoss } })");
  ExpectAlike({}, {{"optimize.pack=true"}});
  // Here the loss cannot take over the head.
  Edit("job.conf", "200000 } }", "320 } } layer { type: kTanh }");
  ExpectAlike({}, {{"optimize.pack=true"}});
}

TEST_F(Packed, ANetThatCannotBePackedIsPadded) {
  WriteFile("job.conf", R"(train_steps: 2 disp_freq: 1
    neuralnet {
      layer { name: "data" type: kTextInput store_conf { path: "chats.jsonl" batchsize: 3 validation_fraction: 0.3 }
              text_conf { unit: kTokenizer tokenizer_path: "llama/tokenizer.json" length: 200
                          chat_template: "{% for m in messages %}{{ m.content }}|{% endfor %}" } }
      layer { type: kEmbedding embedding_conf { feature_dim: 8 } }
      layer { type: kLSTM recurrent_conf { hidden_size: 8 } }
      layer { type: kDense } layer { type: kSoftmaxLoss } })");
  ExpectAlike({}, {{"optimize.pack=true"}});
  EXPECT_EQ(Model::Load("run").GenerateOne({.length = 3, .chat = {{"user", "The sea?"}}}).tokens,
            3);
}

TEST_F(Packed, ARowSeesNoOther) {
  Train({"train_steps=0"});
  const auto loss_of = [](const std::string& chats) {
    WriteFile("some.jsonl", chats);
    return Model::Load("run").Test("some.jsonl").metrics.front().value;
  };
  // These have answers of the same length, so the mean over their tokens is the mean of their
  // means.
  const auto chat = [](const char* question) {
    return fmt::format(R"({{"prompt": "{}", "completion": "The sea is blue."}})"
                       "\n",
                       question);
  };
  const std::string first = chat("What colour is the sea?");
  const std::string second = chat("What is a leaf like?");
  EXPECT_NEAR(loss_of(first + second), (loss_of(first) + loss_of(second)) / 2, 1e-5);
  EXPECT_GT(std::fabs(loss_of(first) - loss_of(second)), 1e-2);
}

TEST_F(Packed, ABatchMayHoldTheLongestRowSeveralTimes) {
  const std::string longest =
      R"({"prompt": ")" + std::string(150, '#') + R"(", "completion": "a"})";
  WriteFile("chats.jsonl", longest + "\n" + R"({"prompt": "b", "completion": "c"})" + "\n" +
                               R"({"prompt": "d", "completion": "c"})");
  for (const char* batch : {"2", "3", "7"}) {
    const Strings common = {"train_steps=12", "layer.data.store_conf.validation_fraction=",
                            std::string("layer.data.store_conf.batchsize=") + batch};
    Strings padded = common;
    padded.emplace_back("optimize.pack=false");
    EXPECT_TRUE(AllNear(Train(common), Train(padded), 1e-4));
  }
}

TEST_F(Packed, OnlyTheRealTokensAreComputed) {
  WriteFile("chats.jsonl",
            R"({"prompt": "1234", "completion": "56"} {"prompt": "127", "completion": "8"})");
  const Job job = Job::FromFile("job.conf", Strings{"layer.data.store_conf.validation_fraction=",
                                                    "layer.data.store_conf.batchsize=2",
                                                    "layer.data.text_conf.chat_template=''"});
  NetSetup setup = NetSetupOf(job.proto(), NetPhase::kTrain);
  setup.data = CatalogOf(job);
  const auto net = BuildNet(job.proto(), setup);
  net->LoadBatch({});
  const PackedBatch* const batch = dynamic_cast<InputLayer&>(net->layer("data")).packed();
  ASSERT_NE(batch, nullptr);
  // "12" once, and then "3456" and "78". The end tokens are only labels.
  EXPECT_EQ(batch->tokens().shape(), (Shape{1, 8}));
  EXPECT_EQ(net->layer("model.norm").state().output(0).data.shape(), (Shape{1, 8, 32}));
  EXPECT_FALSE(net->layer("model.lm_head").state().output(0).data.defined());
}

TEST_F(Packed, EachStepOnAGpuHasItsOwnLengths) {
  SINGA_NEED_DEVICE("simulated:0");
  AddDropout();
  for (const Strings& job : {Strings{From("gpt2"), "lora_conf="}, {From("qwen3-lora"), "seed=1"}}) {
    const auto train = [&](const char* precision) {
      std::vector<float> losses = Train({job[0], job[1], "train_steps=5", precision});
      losses.push_back(static_cast<float>(result.validation.value().metrics.front().value));
      return losses;
    };
    device = "cpu";
    const std::vector<float> on_cpu = train("precision=kFloat32");
    device = "simulated:0";
    EXPECT_TRUE(AllNear(train("precision=kFloat32"), on_cpu, 1e-4)) << job[0];
    EXPECT_TRUE(AllNear(train("precision=kBF16"), on_cpu, 0.05)) << job[0];
    EXPECT_EQ(notices, "");
  }
}

TEST_F(Packed, MoreRowsNeedNoMoreLaunchesOnAGpu) {
  SINGA_NEED_DEVICE("simulated:0");
  device = "simulated:0";
  std::string chats;
  for (char letter = 'a'; letter < 'm'; ++letter)
    chats += fmt::format(R"({{"prompt": "{}?", "completion": "{}"}})"
                         "\n",
                         letter, std::string(letter % 3 + 1, '#'));
  WriteFile("chats.jsonl", chats);
  const auto launches = [&](int rows) {
    const simulator::Counters before = SimulatorCounters();
    Train({From("qwen3-lora"),
           "layer.data.store_conf.validation_fraction=", "layer.data.text_conf.chat_template=''",
           fmt::format("layer.data.store_conf.batchsize={}", rows)});
    const simulator::Counters after = SimulatorCounters();
    return after.kernel_launches - before.kernel_launches + after.plain_gemms - before.plain_gemms;
  };
  const int64_t for_four = launches(4);
  EXPECT_LT(launches(12), for_four + for_four / 10);
}

}  // namespace
}  // namespace singa::test
