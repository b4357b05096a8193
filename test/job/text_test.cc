// Language models, from their text to what they write.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "io/formats/safetensors.h"
#include "singa/job.pb.h"
#include "singa/job/inspect.h"
#include "singa/job/model.h"
#include "singa/net/neural_net.h"
#include "singa/ops/ops.h"
#include "support/command.h"
#include "support/gpus.h"
#include "support/scripted_layer.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Floats = std::vector<float>;

constexpr const char* kSentence = "the café is closed.\n";
constexpr const char* kGpt = R"(layer { type: kPositionEmbedding }
    layer { repeat: 2 residual: true layer { type: kLayerNorm }
            layer { type: kAttention attention_conf { num_heads: 2 causal: true dropout_ratio: 0.1 } } })";
constexpr const char* kLstm =
    "layer { name: 'rnn' type: kLSTM recurrent_conf { hidden_size: 12 num_layers: 2 dropout_ratio: "
    "0.1 } }";
constexpr const char* kGru = "layer { name: 'rnn' type: kGRU recurrent_conf { hidden_size: 16 } }";
const Strings carrying = {"layer.rnn.recurrent_conf.carry_state=true",
                          "layer.data.text_conf.contiguous=true"};

std::string Repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

class Text : public TinyJob {
 protected:
  Text() {
    WriteFile("text", Repeated(kSentence, 50));
    Use(kGru);
  }

  static void Use(const std::string& layers) {
    WriteFile("job.conf", fmt::format(R"(train_steps: 10
        updater {{ type: kAdam learning_rate {{ base_lr: 0.03 }} }}
        neuralnet {{
          layer {{ name: "data" type: kTextInput text_conf {{ length: 8 }}
                   store_conf {{ path: "text" batchsize: 5 validation_fraction: 0.1 }} }}
          layer {{ type: kEmbedding embedding_conf {{ feature_dim: 8 }} }} {}
          layer {{ name: "head" type: kDense }} layer {{ type: kSoftmaxLoss }} }})",
                                      layers));
  }

  /// The tokens and the labels of the first batches, for a text whose ids count up from 0.
  static std::pair<Floats, Floats> Batches(NetPhase phase, int count, const Strings& overrides) {
    std::string ids;
    for (int id = 0; id < 100; ++id) ids += fmt::format("{}{}", id, id % 7 == 0 ? ",\r\n" : " ");
    WriteFile("text", ids);
    Strings all = {"layer.data.text_conf.unit=kNumbers", "layer.data.text_conf.length=4"};
    all.insert(all.end(), overrides.begin(), overrides.end());
    NeuralNet net(Read(all).proto().neuralnet(), {.phase = phase, .keep = {"data"}});
    std::pair<Floats, Floats> seen;
    for (int i = 0; i < count; ++i) {
      net.LoadBatch({.first_sample = i * net.batch_size()});
      net.Forward(false);
      std::ranges::copy(net.layer("data").data().ToVector(), std::back_inserter(seen.first));
      std::ranges::copy(net.layer("data").data(net.layers().back()).ToVector(),
                        std::back_inserter(seen.second));
    }
    return seen;
  }

  static double LargestGap(const fs::path& a, const fs::path& b) {
    const io::TensorFile others = io::ReadTensors(b / "model.safetensors");
    double gap = 0;
    for (const auto& [name, tensor] : io::ReadTensors(a / "model.safetensors").tensors) {
      const Floats own = tensor.ToFloats();
      const Floats other = others.tensors.at(name).ToFloats();
      for (size_t i = 0; i < own.size(); ++i)
        gap = std::max<double>(gap, std::fabs(own[i] - other[i]));
    }
    return gap;
  }
};

TEST_F(Text, TrainingSeesWindowsAtEveryOffsetAndNothingThatIsHeldOut) {
  const auto [tokens, labels] = Batches(NetPhase::kTrain, 400, {});
  std::set<float> starts;
  for (size_t i = 0; i < tokens.size(); ++i) {
    ASSERT_EQ(labels[i], tokens[i] + 1);
    ASSERT_EQ(tokens[i], tokens[i / 4 * 4] + static_cast<float>(i % 4));
    if (i % 4 == 0) starts.insert(tokens[i]);
  }
  EXPECT_EQ(starts.size(), 86U);
  EXPECT_EQ(std::ranges::max(labels), 89);
}

TEST_F(Text, ValidationPredictsEachTokenOnce) {
  const auto [tokens, labels] =
      Batches(NetPhase::kValidation, 1, {"layer.data.store_conf.batchsize=3"});
  EXPECT_EQ(tokens, (Floats{90, 91, 92, 93, 94, 95, 96, 97, 98, 99, 0, 0}));
  EXPECT_EQ(labels, (Floats{91, 92, 93, 94, 95, 96, 97, 98, 99, -1, -1, -1}));
}

TEST_F(Text, TheHeldOutPartIsValidationDataAlsoBesideATest) {
  Edit("type: kTextInput", "type: kTextInput exclude: kTest");
  Edit("layer { type: kEmbedding",
       R"(layer { name: "data" type: kTextInput exclude: kTrain text_conf { length: 8 }
      store_conf { path: "text" batchsize: 5 } } layer { type: kEmbedding)");
  const RunResult result = Train({carrying[0], "layer.data@train.text_conf.contiguous=false"});
  EXPECT_EQ(MetricOf(result.validation, "samples"), 13);
  EXPECT_EQ(MetricOf(result.test, "samples"), 125);
  EXPECT_TRUE(Says(notices, {"carry_state leads from one window to an unrelated one"}));
}

TEST_F(Text, ContiguousRowsGoOnWhereTheyEnded) {
  EXPECT_EQ(Batches(NetPhase::kTrain, 2, {carrying[1], "layer.data.store_conf.batchsize=2"}).first,
            (Floats{0, 1, 2, 3, 44, 45, 46, 47, 4, 5, 6, 7, 48, 49, 50, 51}));
}

TEST_F(Text, EachUnitHasItsVocabulary) {
  const auto classes = [](const std::string& unit) {
    return CheckJob(Read({"layer.data.text_conf.unit=" + unit})).layers.back().outputs[0][2];
  };
  EXPECT_EQ(classes("kCharacters"), 15);
  EXPECT_EQ(classes("kBytes"), 256);
  WriteFile("text", Repeated({"\x02\x01\x00\x00", 4}, 50));
  EXPECT_EQ(classes("kUInt16"), 259);
  EXPECT_EQ(classes("kInt32"), 259);
}

TEST_F(Text, BadTextIsRefusedWithItsPlace) {
  EXPECT_TRUE(
      Refused({"layer.data.text_conf.vocab=the caf"}, {"text:1: \"é\" is not in the vocabulary"}));
  EXPECT_TRUE(
      Refused({"layer.data.text_conf.unit=kNumbers"}, {"text:1: \"the\" is not a token id"}));
  EXPECT_TRUE(Refused({"layer.data.text_conf.unit=kInt32"}, {"1050 bytes are not a whole number"}));
  EXPECT_TRUE(Refused({"layer.data.text_conf.unit=kUInt16", "layer.data.text_conf.vocab_size=9"},
                      {"token 1 is 26740"}));
  EXPECT_TRUE(Refused({"layer.data.text_conf.vocab_size=9"}, {"vocab_size is for token ids"}));
  EXPECT_TRUE(
      Refused({"layer.data.text_conf.length=900"}, {"has 900 tokens, and needs at least 901"}));
  WriteFile("text", "one\ncaf\xE9\n");
  EXPECT_TRUE(Refused({}, {"text:2: this is not UTF-8", "store_conf.encoding"}));
  WriteFile("text", "");
  EXPECT_TRUE(Refused({}, {"the file is empty"}));
}

TEST_F(Text, LookingAheadIsRefusedAndMaskingGetsANotice) {
  Train();
  EXPECT_EQ(notices, "");
  EXPECT_TRUE(Refused({"layer.rnn.recurrent_conf.bidirectional=true"},
                      {"layer \"rnn\": it would see the later tokens", "`bidirectional`"}));
  Train({"layer.rnn.srclayers=['embedding1', 'data']"}, {.folder = "masked"});
  EXPECT_TRUE(Says(notices, {"layer \"rnn\": it takes token 0 of the text for padding"}));
}

TEST_F(Text, BadIdsAndLengthsAreRefusedWithTheirRowsBeforeARunIsReplaced) {
  WriteFile("job.conf", R"(train_steps: 1 neuralnet {
      layer { name: "ids" type: kCSVInput store_conf { path: "ids" batchsize: 1 shuffle: false } }
      layer { name: "len" type: kCSVInput store_conf { path: "len" batchsize: 1 shuffle: false has_label: false } }
      layer { name: "e" type: kEmbedding srclayers: "ids" embedding_conf { vocab_size: 4 } }
      layer { type: kGRU srclayers: ["e", "len"] recurrent_conf { hidden_size: 2 last_state: true } }
      layer { name: "out" type: kInnerProduct innerproduct_conf { num_output: 2 } }
      layer { type: kSoftmaxLoss srclayers: ["out", "ids"] } })");
  WriteFile("ids", "0,1,2\n1,3,0\n");
  WriteFile("len", "2\n0\n");
  Train();
  const auto before = Fingerprint("run");
  for (const std::string bad : {"3", "-1", "1.5"}) {
    WriteFile("len", "2\n" + bad);
    EXPECT_TRUE(Refused({}, {"len: row 2 has the length " + bad}, ExistingRun::kOverwrite));
  }
  for (const std::string bad : {"4", "-1", "2.5"}) {
    WriteFile("ids", "0,1,2\n1,3," + bad);
    EXPECT_TRUE(Refused({}, {"ids: row 2 has the id " + bad}, ExistingRun::kOverwrite));
  }
  EXPECT_EQ(Fingerprint("run"), before);
}

TEST_F(Text, AModelLearnsItsTextAndNeedsNothingBesideIt) {
  const RunResult result = Train({"train_steps=80"});
  EXPECT_LT(MetricOf(result.validation, "perplexity"), 1.3);
  fs::rename("text", "other");
  const Model model = Model::Load("run");
  std::string streamed;
  EXPECT_EQ(model.Generate({.prompt = "the c",
                            .length = 35,
                            .temperature = 0,
                            .on_token = [&](std::string_view token) { streamed += token; }}),
            std::string("afé is closed.\n") + kSentence);
  EXPECT_EQ(streamed.size(), 37U);
  EXPECT_EQ(model.Test("other").samples, 125);
  EXPECT_TRUE(Refuses([&] { model.Generate({.prompt = "tea?"}); },
                      {"the prompt:1: \"?\" is not in the vocabulary"}));
  EXPECT_TRUE(Refuses([&] { model.Generate({.temperature = -1}); }, {"temperature"}));

  EXPECT_EQ(Singa("generate run --prompt th --length 6 --top-k 1").out, "the café\n");
  EXPECT_EQ(nlohmann::json::parse(
                Singa("generate run --prompt th --length 1 --temperature 0 --no-cache --json").out)
                .at("text"),
            "e");
}

TEST_F(Text, CachedGenerationEqualsUncached) {
  const std::string own = "layer {" + ScriptedLayer::Describe({[](ScriptedLayer& self) {
                            Store(Tanh(self.input()), {self.output()});
                          }}) +
                          "}";
  for (const std::string& layers : Strings{kGpt, kLstm, kGru, kGpt + own}) {
    Use(layers);
    Train({"layer.data.text_conf.length=40"}, {.existing = ExistingRun::kOverwrite});
    const Model model = Model::Load("run");
    for (const int sentences : {0, 2, 3}) {
      GenerateOptions options{
          .prompt = Repeated(kSentence, sentences), .length = 70, .top_k = 9, .seed = 3};
      const std::string cached = model.Generate(options);
      options.cache = false;
      EXPECT_EQ(model.Generate(options), cached) << layers;
      options.seed = 4;
      EXPECT_NE(model.Generate(options), cached);
    }
  }
}

TEST_F(Text, TokensAreDrawnByTheirTemperedProbabilities) {
  Use("");
  WriteFile("text", Repeated("0 ", 50));
  Train(
      {"train_steps=0", "layer.data.text_conf.unit=kNumbers", "layer.data.text_conf.vocab_size=4"});
  const Model model = Model::Load("run");
  Floats p = model.Predict(Floats(8));
  p.resize(4);
  const auto unlikeliest = std::ranges::min_element(p) - p.begin();
  for (float& value : p) value = std::pow(value, 4.0F);
  p[unlikeliest] = 0;
  constexpr int kDraws = 600;
  Floats counts(4);
  for (uint64_t seed = 0; seed < kDraws; ++seed) {
    ++counts[std::stoi(
        model.Generate({.length = 1, .temperature = 0.25, .top_k = 3, .seed = seed}))];
  }
  for (int i = 0; i < 4; ++i)
    EXPECT_NEAR(counts[i] / kDraws, p[i] / (p[0] + p[1] + p[2] + p[3]), 0.06);
  EXPECT_EQ(counts[unlikeliest], 0);
}

TEST_F(Text, ANetThatSeesAheadCannotGenerate) {
  fs::copy(SINGA_SOURCE_DIR "/test/compatibility/format1/acausal.safetensors", ".");
  EXPECT_TRUE(Refuses([] { Model::Load("acausal.safetensors").Generate({}); },
                      {"it sees later positions"}));
}

TEST_F(Text, FineTuningKeepsTheVocabularyAndResumingChecksIt) {
  Train(carrying, {.folder = "base"});
  WriteFile("text", Repeated("the ice is cold.\n", 50));
  Train({"checkpoint_path=base/checkpoint/step10", carrying[0], carrying[1],
         "layer.data.store_conf.batchsize=3"});
  EXPECT_EQ(notices, "");
  EXPECT_EQ(Model::Load("run").output_size(), 8 * 15);

  fs::remove_all("base");
  const Strings longer = {"train_steps=12", carrying[0], carrying[1],
                          "layer.data.store_conf.batchsize=3"};
  EXPECT_EQ(Resume(longer).step, 12);
  EXPECT_TRUE(Refused({longer[0], "layer.data.text_conf.vocab=' the icsold.\\n'"},
                      {"another vocabulary"}, ExistingRun::kResume));
}

TEST_F(Text, CarriedStateResumesToTheSameBitsAndStaysOutOfTheModel) {
  Use(kLstm);
  Train(carrying, {.folder = "whole"});
  TrainUntil(4, carrying);
  Resume(carrying);
  EXPECT_TRUE(SameResults("run", "whole"));
  EXPECT_TRUE(WeightsOf("run/checkpoint/step10/model.safetensors").contains("rnn.cell_state"));
  EXPECT_FALSE(WeightsOf("run/model.safetensors").contains("rnn.cell_state"));
  Train({carrying[1]}, {.folder = "forgetful"});
  EXPECT_NE(WeightsOf("forgetful/model.safetensors"), WeightsOf("run/model.safetensors"));
}

TEST_F(Text, AnyNumberOfWorkersAndAnyDeviceTrainTheSameModel) {
  const ScopedVariable module("SINGA_CUDA_MODULE", ModulePath("simulated_cuda").c_str());
  for (const std::string layers : {kGpt, kLstm}) {
    Use(layers);
    Strings settings = layers == kLstm ? carrying : Strings();
    settings.insert(settings.end(), {"updater.type=kSGD", "precision=kFloat32"});
    const auto train = [&](const std::string& folder, const Strings& more = {}) {
      Strings all = settings;
      all.insert(all.end(), more.begin(), more.end());
      return MetricOf(
          Train(all, {.folder = folder, .existing = ExistingRun::kOverwrite}).validation, "loss");
    };
    device = "cpu";
    workers = 1;
    train("start", {"train_steps=0"});
    const double loss = train("one");
    const auto expect_same = [&](const Strings& more) {
      EXPECT_NEAR(train("other", more), loss, 1e-5);
      EXPECT_LT(LargestGap("other", "one"), 1e-3 * LargestGap("start", "one")) << layers;
    };
    workers = 3;
    expect_same({});
    expect_same({"cluster.exchange=kServers"});
    if (ModulePath("simulated_cuda").empty()) continue;
    workers = 1;
    device = "cuda:0";
    expect_same({});
    EXPECT_EQ(notices, "") << "the steps are replayed";
    const GenerateOptions options{.length = 12};
    EXPECT_EQ(Model::Load("one", {.device = {.name = device}}).Generate(options),
              Model::Load("one").Generate(options));
    EXPECT_NEAR(train("other", {"precision=kBF16"}), loss, 0.02);
  }
}

TEST_F(Text, DecayCanSpareVectors) {
  const Strings step = {"train_steps=1", "updater.weight_decay=0.5", "updater.type=kSGD"};
  Train({step[0], step[2]}, {.folder = "none"});
  Train({step[0], step[1], step[2], "updater.decay_vectors=false"});
  EXPECT_EQ(WeightsOf("run/model.safetensors").at("rnn.bias_ih_l0"),
            WeightsOf("none/model.safetensors").at("rnn.bias_ih_l0"));
  EXPECT_NE(WeightsOf("run/model.safetensors").at("head.weight"),
            WeightsOf("none/model.safetensors").at("head.weight"));
}

TEST_F(Text, TheExamplesTakeAnyText) {
  for (const std::string example : {"char_gpt", "char_lstm"}) {
    const Job job = Job::FromFile(SINGA_SOURCE_DIR "/examples/" + example + "/job.conf",
                                  Strings{"layer.data.store_conf.path=text"});
    EXPECT_EQ(CheckJob(job).notices, Strings());
  }
}

}  // namespace
}  // namespace singa::test
