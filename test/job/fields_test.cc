// Samples as named fields: several inputs and outputs, lengths that vary, and large ids.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/random.h"
#include "io/formats/safetensors.h"
#include "singa/singa.h"
#include "support/arrays.h"
#include "support/command.h"
#include "support/gpus.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Json = nlohmann::json;

constexpr const char* kSchedule = R"(train_steps: 20 validate_freq: 10 disp_freq: 5
updater { type: kAdam learning_rate { base_lr: 0.02 } })";

constexpr const char* kJsonInputLayer = R"(layer { name: "data" type: kJsonInput
  store_conf { path: "rows.jsonl" batchsize: 8 validation_fraction: 0.2 } })";

constexpr const char* kWords = R"(
  layer { name: "words" type: kEmbedding srclayers: "data:tokens"
          embedding_conf { vocab_size: 9 feature_dim: 6 } })";

/// Both directions and the attention would all see the padding, if nothing told them of it.
constexpr const char* kReader = R"(
  layer { type: kAttention attention_conf { num_heads: 2 } }
  layer { name: "state" type: kGRU
          recurrent_conf { hidden_size: 5 bidirectional: true last_state: true } }
  layer { type: kDropout dropout_conf { dropout_ratio: 0.1 } })";

constexpr const char* kClassifier = R"(
  layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 2 } }
  layer { name: "loss" type: kSoftmaxLoss })";

/// It reads two fields, and predicts the label and two more.
constexpr const char* kThreeHeads = R"(
  layer { name: "shops" type: kEmbedding srclayers: "data:shop"
          embedding_conf { vocab_size: 4 feature_dim: 3 } }
  layer { name: "both" type: kConcate srclayers: ["shops", "data:price"] concate_conf { concate_dim: 1 } }
  layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 2 } }
  layer { name: "loss" type: kSoftmaxLoss loss_weight: 2 }
  layer { type: kInnerProduct srclayers: "both" name: "sizes" innerproduct_conf { num_output: 3 } }
  layer { name: "size_loss" type: kSoftmaxLoss srclayers: ["sizes", "data:size"] }
  layer { type: kInnerProduct srclayers: "both" name: "taxes" innerproduct_conf { num_output: 1 } }
  layer { name: "tax_loss" type: kMSELoss srclayers: ["taxes", "data:tax"] })";

Json RowOf(int row) {
  const auto draw = [row](int place, int count) {
    return static_cast<int>(Philox(7, row, place).a % count);
  };
  Json object = {{"shop", draw(0, 4)}, {"price", draw(1, 1000) / 500.0}, {"note", "free text"}};
  for (int i = 0; i <= row % 6; ++i) {
    object["tokens"].push_back(draw(2 + i, 9));
    object["tags"].push_back(draw(2 + i, 9) % 2 == 0 ? "even" : "odd");
  }
  object["label"] = object["tokens"].back() > 4 ? "high" : "low";
  object["size"] = object["shop"].get<int>() % 3;
  object["tax"] = 0.5 * object["price"].get<double>();
  return object;
}

class Fields : public TinyJob {
 protected:
  Fields() {
    std::string lines;
    for (int row = 0; row < 90; ++row) lines += RowOf(row).dump() + "\n";
    WriteFile("rows.jsonl", lines);
  }

  static void WriteJob(const std::string& layers) {
    WriteFile("job.conf", fmt::format("{}\nneuralnet {{ {} }}", kSchedule, layers));
  }
  static void WriteJsonJob(const Strings& parts) {
    WriteJob(fmt::format("{} {}", kJsonInputLayer, fmt::join(parts, "")));
  }

  /// Two input layers of arrays, of which the second has the labels.
  static void WriteTwoInputJob() {
    std::vector<float> left;
    std::vector<float> right;
    std::vector<int64_t> labels;
    for (int row = 0; row < 40; ++row) {
      left.insert(left.end(), {static_cast<float>(RandomUniform(1, row)), 1});
      right.push_back(static_cast<float>(RandomUniform(2, row)));
      labels.push_back(left[2 * row] > right[row] ? 1 : 0);
    }
    WriteFile("left.npy", Npy("<f4", "40, 2", Bytes(left)));
    WriteFile("right.npz", Npz({{"x", Npy("<f4", "40, 1", Bytes(right))},
                                {"y", Npy("<i8", "40,", Bytes(labels))}}));
    std::string inputs;
    for (const char* phase : {"kTrain", "kVal"}) {
      inputs += fmt::format(R"(
        layer {{ name: "left" type: kArrayInput include: {0} store_conf {{ path: "left.npy" batchsize: 8 }} }}
        layer {{ name: "right" type: kArrayInput include: {0}
                store_conf {{ path: "right.npz" batchsize: 8 class_name: ["no", "yes"] }} }})",
                            phase);
    }
    WriteJob(
        inputs +
        R"(layer { type: kConcate srclayers: ["left", "right"] concate_conf { concate_dim: 1 } })" +
        kClassifier);
  }

  static void ExpectCloseWeights(const fs::path& a, const fs::path& b, double tolerance) {
    const io::TensorFile other = io::ReadTensors(b / "model.safetensors");
    for (const auto& [name, tensor] : io::ReadTensors(a / "model.safetensors").tensors) {
      const std::vector<float> actual = other.tensors.at(name).ToFloats();
      const std::vector<float> expected = tensor.ToFloats();
      for (size_t i = 0; i < expected.size(); ++i)
        ASSERT_NEAR(actual[i], expected[i], tolerance) << b << name;
    }
  }

  /// Adam would blow up the rounding of a gradient that is zero, so the workers compare with SGD.
  void ExpectToResumeAndToAgreeBetweenWorkers() {
    Train({}, {.folder = "whole"});
    TrainUntil(7);
    Resume();
    EXPECT_TRUE(SameResults("run", "whole"));
    const RunResult one = Train({"updater.type=kSGD"}, {.folder = "one"});
    workers = 3;
    for (const std::string split : {"0", "1"}) {
      const RunResult three = Train({"updater.type=kSGD", "neuralnet.partition_dim=" + split},
                                    {.folder = "three" + split});
      EXPECT_NEAR(MetricOf(three.validation, "loss"), MetricOf(one.validation, "loss"), 1e-5);
      ExpectCloseWeights("one", "three" + split, 1e-5);
    }
    workers = 0;
  }

  static Json Predictions(const std::string& arguments) {
    const Outcome outcome = Singa("predict run --json " + arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.status == 0 ? Json::parse(outcome.out).at("predictions") : Json::array();
  }

  static std::vector<float> PredictTokens(const Model& model, const std::vector<int64_t>& tokens) {
    return model
        .PredictFields({{"data:tokens", {.integers = tokens, .lengths = {std::ssize(tokens)}}}})
        .at("loss")
        .reals;
  }

  testing::AssertionResult RefusesRow(const std::string& row, const Strings& parts) {
    WriteFile("bad.jsonl", RowOf(0).dump() + "\n\n" + row + "\n");
    Strings all = parts;
    all.emplace_back("bad.jsonl:3: ");
    return Refused({"layer.data.store_conf.path=bad.jsonl"}, all);
  }
};

TEST_F(Fields, TwoInputLayersResumeAgreeAndPredict) {
  WriteTwoInputJob();
  ExpectToResumeAndToAgreeBetweenWorkers();
  const Model model = Model::Load("run");
  ASSERT_EQ(model.inputs().size(), 2);
  EXPECT_EQ(model.output_names(), (Strings{"no", "yes"}));
  const Json rows = Predictions("--input left=left.npy --input right=right.npz");
  ASSERT_EQ(rows.size(), 40);
  const auto results =
      model.PredictFields({{"left", {{static_cast<float>(RandomUniform(1, 39)), 1}}},
                           {"right", {{static_cast<float>(RandomUniform(2, 39))}}}});
  EXPECT_NEAR(rows[39]["probabilities"][1], results.at("loss").reals[1], 1e-6);

  EXPECT_TRUE(Says(Singa("predict run left.npy").err, {"--input left=FILE --input right=FILE"}));
  EXPECT_TRUE(Says(Singa("predict run --input left=left.npy").err, {"has none for \"right\""}));
  WriteFile("short.npy", Npy("<f4", "1, 2", Bytes<float>({1, 2})));
  EXPECT_TRUE(Says(Singa("predict run --input left=short.npy --input right=right.npz").err,
                   {"row for row"}));
  EXPECT_TRUE(Refuses([&] { model.PredictFields({{"left", {{1, 2}}}, {"right", {{1, 2}}}}); },
                      {"has 2 samples"}));
}

TEST_F(Fields, RowsOfVaryingLengthResumeAgreeAndPredict) {
  WriteJsonJob({kWords, kReader, kClassifier});
  ExpectToResumeAndToAgreeBetweenWorkers();
  const Model model = Model::Load("run");
  EXPECT_EQ(model.output_names(), (Strings{"high", "low"}));
  const Json rows = Predictions("rows.jsonl");
  ASSERT_EQ(rows.size(), 90);
  for (const int row : {0, 3, 89})
    EXPECT_NEAR(rows[row]["probabilities"][0], PredictTokens(model, RowOf(row)["tokens"])[0], 1e-6);
  EXPECT_EQ(model.Test("rows.jsonl").samples, 90);
}

TEST_F(Fields, PaddingChangesNoResult) {
  WriteJsonJob({kWords, kReader, kClassifier});
  Train({"updater.type=kSGD"});
  Edit("batchsize: 8", "batchsize: 8 field { name: 'tokens' shape: 11 varies: true }");
  Train({"updater.type=kSGD"}, {.folder = "padded"});
  ExpectCloseWeights("run", "padded", 1e-5);
  // The first model has seen at most 6 tokens.
  const std::vector<int64_t> longer = {1, 2, 3, 4, 5, 6, 7, 8, 0};
  EXPECT_NEAR(PredictTokens(Model::Load("run"), longer)[0],
              PredictTokens(Model::Load("padded"), longer)[0], 1e-5);
}

TEST_F(Fields, ALayerThatReadsThePaddingRefusesLongerRows) {
  WriteJsonJob(
      {kWords,
       R"(layer { name: "mean" type: kOp op_conf { name: "Mean" attribute { name: "axis" value: 1 } } })",
       kClassifier});
  Train();
  const Model model = Model::Load("run");
  EXPECT_EQ(PredictTokens(model, {1, 2}).size(), 2);
  EXPECT_TRUE(Refuses([&] { PredictTokens(model, {1, 2, 3, 4, 5, 6, 7}); },
                      {"sample 1: ", "\"mean\"", "only on the 6"}));
}

TEST_F(Fields, ALabelForEachPositionLeavesThePaddingOut) {
  WriteJsonJob(
      {kWords,
       R"(layer { type: kDense innerproduct_conf { num_output: 2 } } layer { name: "loss" type: kSoftmaxLoss })"});
  Edit("type: kJsonInput", "type: kJsonInput json_conf { label: 'tags' }");
  ExpectToResumeAndToAgreeBetweenWorkers();
  const Model model = Model::Load("run");
  double sum = 0;
  int count = 0;
  const Json rows = Predictions("rows.jsonl");
  for (int row = 0; row < 90; ++row) {
    const Json tags = RowOf(row)["tags"];
    ASSERT_EQ(rows.at(row)["values"].size(), 2 * tags.size());
    EXPECT_EQ(rows[row]["classes"].size(), tags.size());
    for (size_t i = 0; i < tags.size(); ++i, ++count)
      sum -= std::log(rows[row]["values"][2 * i + (tags[i] == "odd" ? 1 : 0)].get<double>());
  }
  EXPECT_NEAR(MetricOf(model.Test("rows.jsonl"), "loss"), sum / count, 1e-5);

  EXPECT_EQ(model.output_names().at(3), "1.odd");

  Edit("type: kSoftmaxLoss", "type: kMSELoss");
  EXPECT_TRUE(Refused({}, {"vary in number"}, ExistingRun::kOverwrite));
}

TEST_F(Fields, SeveralOutputsTrainAndPredict) {
  WriteJsonJob({kThreeHeads});
  ExpectToResumeAndToAgreeBetweenWorkers();
  const Model model = Model::Load("run", {.outputs = {"loss", "size_loss", "tax_loss", "both"}});
  const auto results =
      model.PredictFields({{"data:shop", {.integers = {2}}}, {"data:price", {{1.5F}}}});
  EXPECT_NEAR(results.at("size_loss").reals[0] + results.at("size_loss").reals[1] +
                  results.at("size_loss").reals[2],
              1, 1e-6);
  EXPECT_EQ(results.at("both").reals.at(3), 1.5F);

  // What only a loss reads need not be in the data to predict from.
  WriteFile("new.json", R"([{"price": 1.5, "shop": 2.0}])");
  EXPECT_NEAR(Predictions("new.json").at(0)["probabilities"][1], results.at("loss").reals[1], 1e-6);
  EXPECT_NEAR(Predictions("new.json --output tax_loss").at(0)["values"][0],
              results.at("tax_loss").reals[0], 1e-6);
  EXPECT_TRUE(Says(Singa("predict run new.json --output loss --output tax_loss").out,
                   {"input,row,loss.high,loss.low,tax_loss.0\n"}));
  const Json both = Predictions("new.json --output loss --output tax_loss").at(0)["outputs"];
  EXPECT_EQ(both["loss"]["class"], results.at("loss").reals[0] > 0.5 ? "high" : "low");
  EXPECT_EQ(both["tax_loss"]["values"].size(), 1);
  EXPECT_TRUE(Says(Singa("predict run new.json --output bth").err, {"did you mean \"both\""}));
}

TEST_F(Fields, TheSplitGoesByWhatTheNetPredictsFrom) {
  WriteJsonJob({kThreeHeads});
  const Report first = Train().validation.value_or(Report());
  // Other targets, and a net without two of its heads, move no sample.
  std::string lines;
  for (int row = 0; row < 90; ++row) {
    Json object = RowOf(row);
    object["tax"] = row;
    lines += object.dump() + "\n";
  }
  WriteFile("rows.jsonl", lines);
  const std::string heads = kThreeHeads;
  for (const std::string& net :
       {heads, heads.substr(0, heads.find("layer { type: kInnerProduct srclayers"))}) {
    WriteJsonJob({net});
    const RunResult next = Train({"checkpoint_path=run", "train_steps=0", "seed=9"},
                                 {.folder = "next", .existing = ExistingRun::kOverwrite});
    EXPECT_EQ(next.validation.value_or(Report()).samples, first.samples);
    EXPECT_EQ(MetricOf(next.validation, "accuracy"), MetricOf(first, "accuracy"));
  }
  Edit("data:price", "data:tax");
  EXPECT_TRUE(Refuses([&] { Train({"checkpoint_path=run"}, {.folder = "other"}); },
                      {"chosen by the field \"price\""}));
}

TEST_F(Fields, AnArrayThatIsAFieldIsNotTheLabels) {
  const auto column = [](float value) { return Npy("<f4", "2,", Bytes<float>({value, value})); };
  WriteFile("rows.npz", Npz({{"x", column(1)}, {"y", column(2)}, {"target", column(7)}}));
  WriteJob(R"(layer { name: "data" type: kArrayInput store_conf { path: "rows.npz" batchsize: 2 } }
      layer { type: kInnerProduct srclayers: "data:y" innerproduct_conf { num_output: 1 } }
      layer { type: kMSELoss })");
  Train({"train_steps=200", "updater.type=kSGD"});
  EXPECT_NEAR(Predictions("rows.npz").at(0)["values"][0], 7, 1e-3);
}

TEST_F(Fields, PaddingThatSingaCannotFollowIsRefused) {
  const std::string moved = R"(layer { type: kReshape reshape_conf { shape: [1, 6, 6] } }
                               layer { name: "back" type: kReshape reshape_conf { shape: [6, 6] } })";
  WriteJsonJob({kWords, moved, kReader, kClassifier});
  EXPECT_TRUE(Refused({}, {"srclayers: [\"back\", \"data:tokens.length\"]"}));
  Edit("type: kAttention", "type: kAttention srclayers: ['back', 'data:tokens.length']");
  Train();
  WriteJsonJob({kWords, kReader, kClassifier});
  Train({}, {.folder = "plain"});
  ExpectCloseWeights("run", "plain", 1e-6);
}

TEST_F(Fields, ThoseThatAreJoinedNeedEqualLengths) {
  const std::string rows = R"({"tokens": [1, 2], "times": [0.5, 1], "label": 0}
                              {"tokens": [3], "times": [2], "label": 1})";
  const std::string unequal = R"({"tokens": [1], "times": [1, 2], "label": 0})";
  WriteJsonJob(
      {kWords,
       R"(layer { type: kConcate srclayers: ["words", "data:times"] concate_conf { concate_dim: 2 } }
      layer { type: kOp op_conf { name: "Tanh" } }
      layer { type: kGRU recurrent_conf { hidden_size: 3 last_state: true } })",
       kClassifier});
  Edit("validation_fraction: 0.2", "");
  WriteFile("rows.jsonl", rows + "\n" + unequal);
  EXPECT_TRUE(Refused({}, {"rows.jsonl:3: ", "position by position"}));
  WriteFile("rows.jsonl", rows);
  Train();
  WriteFile("new.jsonl", R"({"tokens": [1, 2, 3], "times": [1, 2, 3]})");
  EXPECT_EQ(Predictions("new.jsonl").size(), 1);
  for (const std::string& bad : {unequal, std::string(R"({"tokens": [77], "times": [1]})")}) {
    WriteFile("new.jsonl", fmt::format("{}\n{}", rows, bad));
    const Outcome outcome = Singa("predict run new.jsonl");
    EXPECT_TRUE(Says(outcome.err, {"new.jsonl:3: "}));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(Fields, AnyLayerOfAModelCanBeRead) {
  Train();
  const std::vector<float> images = Images("test", 3).ToFloats();
  const std::vector<float> normed = Model::Load("run", {.outputs = {"batchnorm1"}}).Predict(images);
  const std::vector<float> rectified = Model::Load("run", {.outputs = {"relu1"}}).Predict(images);
  ASSERT_EQ(normed.size(), 3 * 4 * 4 * 4);
  EXPECT_LT(std::ranges::min(normed), 0);
  for (size_t i = 0; i < normed.size(); ++i)
    EXPECT_NEAR(rectified[i], std::max(normed[i], 0.0F), 1e-5);
  // The batch norm must not be folded into the layer that is asked for.
  EXPECT_EQ(Model::Load("run", {.outputs = {"conv"}}).Predict(images).front(),
            Model::Load("run", {.overrides = {"optimize.fuse=false"}, .outputs = {"conv"}})
                .Predict(images)
                .front());
  EXPECT_EQ(Model::Load("run", {.outputs = {"conv"}}).Test().samples, 30);
}

TEST_F(Fields, IdsAboveTwoToThe24Survive) {
  constexpr int64_t kEven = int64_t{1} << 24;  // The next integer would round to it as a float32.
  WriteFile("rows.jsonl",
            fmt::format("{{\"id\": {}, \"y\": 1}}\n{{\"id\": {}, \"y\": -1}}", kEven, kEven + 1));
  WriteFile("rows.npz", Npz({{"id", Npy("<i8", "2,", Bytes<int64_t>({kEven, kEven + 1}))},
                             {"y", Npy("<f4", "2,", Bytes<float>({1, -1}))}}));
  for (const auto& [type, file] :
       {std::pair("kJsonInput", "rows.jsonl"), {"kArrayInput", "rows.npz"}}) {
    WriteFile("job.conf",
              fmt::format(R"(train_steps: 1 updater {{ type: kSGD learning_rate {{ base_lr: 1 }} }}
      neuralnet {{
        layer {{ name: "data" type: {} store_conf {{ path: "{}" batchsize: 2 }} }}
        layer {{ type: kEmbedding srclayers: "data:id" embedding_conf {{ vocab_size: {} feature_dim: 1 }}
                param {{ init {{ type: kConstant value: 0 }} }} }}
        layer {{ type: kMSELoss }} }})",
                          type, file, kEven + 2));
    Train({}, {.existing = ExistingRun::kOverwrite});
    const Json rows = Predictions(file);
    EXPECT_EQ(rows.at(0)["values"][0], 1);
    EXPECT_EQ(rows.at(1)["values"][0], -1);
  }
  Edit("layer { type: kEmbedding srclayers: \"data:id\"",
       "layer { type: kFlatten srclayers: \"data:id\" } layer { type: kEmbedding");
  Edit("batchsize: 2", "batchsize: 2 field { name: 'id' integer: true }");
  EXPECT_TRUE(Refused({}, {"16777217", "would round"}, ExistingRun::kOverwrite));
}

/// With `debug`, the table's gradient is cleared and applied as a whole.
TEST_F(Fields, UpdatingOnlyTheUsedRowsOfATableChangesNoBit) {
  WriteJsonJob({Replaced(kWords, "vocab_size: 9", "vocab_size: 20"), kReader, kClassifier});
  Edit("batchsize: 8", "batchsize: 2");
  for (const char* updater : {"type: kSGD", "type: kAdaGrad accumulate: 2",
                              "type: kSGD weight_decay: 0.1", "type: kAdam"}) {
    const std::string job = Replaced(ReadFile("job.conf"), "type: kAdam", updater);
    for (const bool debug : {false, true}) {
      Driver(Job::FromString(job, Strings{fmt::format("debug={}", debug), "optimize.fuse=false"}),
             {.threads = 1})
          .Train({.folder = debug ? "whole" : "rows", .existing = ExistingRun::kOverwrite});
    }
    EXPECT_EQ(WeightsOf("rows/model.safetensors"), WeightsOf("whole/model.safetensors")) << updater;
  }
}

TEST_F(Fields, BadRowsAreRefusedWithTheirLine) {
  WriteJsonJob({kWords, kReader, kClassifier});
  EXPECT_TRUE(RefusesRow(R"({"Tokens": [1], "label": "low"})", {"no \"tokens\"", "\"Tokens\""}));
  EXPECT_TRUE(RefusesRow(R"({"tokens": [], "label": "low"})", {"empty list"}));
  EXPECT_TRUE(RefusesRow(R"({"tokens": [1, null], "label": "low"})", {"null where a number"}));
  EXPECT_TRUE(RefusesRow(R"({"tokens": [1.5], "label": "low"})", {"1.5", "integers"}));
  EXPECT_TRUE(RefusesRow(R"({"tokens": 1, "label": "low"})", {"where a list"}));
  EXPECT_TRUE(RefusesRow(R"({"tokens": [1], "label": 0})", {"earlier values are strings"}));
  EXPECT_TRUE(RefusesRow(R"({"tokens": [1], "label": "low")", {"not valid JSON"}));
  EXPECT_TRUE(RefusesRow("[1, 2]", {"must be a JSON object"}));
  WriteFile("rows.jsonl", ReadFile("rows.jsonl") + R"({"tokens": [1, 9], "label": "low"})");
  EXPECT_TRUE(Refused({}, {"rows.jsonl:91: ", "the id 9"}));
  Edit("srclayers: \"data:tokens\"", "");
  EXPECT_TRUE(Refused({}, {"could read any of", "srclayers: \"data:"}));
}

TEST_F(Fields, OtherSpellingsOfAFileGiveTheSameModel) {
  WriteJsonJob({kWords, kReader, kClassifier});
  Train();
  Json all;
  std::string spaced = "\xEF\xBB\xBF\r\n";
  for (int row = 0; row < 90; ++row) {
    all.push_back(RowOf(row));
    Json quoted = RowOf(row);
    for (Json& token : quoted["tokens"]) token = token.dump();
    spaced += quoted.dump(2) + "\r\n\r\n";
  }
  for (const std::string& text : {all.dump(4), spaced}) {
    WriteFile("rows.jsonl", text);
    Train({}, {.folder = "other", .existing = ExistingRun::kOverwrite});
    EXPECT_EQ(WeightsOf("other/model.safetensors"), WeightsOf("run/model.safetensors"));
  }
}

/// Has the tokens and labels of RowOf, beside a sample that nothing reads.
class TokenSource final : public DataSource {
 public:
  Info Open() override { return {90, {1}, Shape(), {{"tokens", {6}, true, true}}}; }
  void ReadSample(int64_t /*index*/, std::span<float> values) const override { values[0] = 0; }
  void ReadLabel(int64_t index, std::span<float> values) const override {
    values[0] = RowOf(static_cast<int>(index))["label"] == "low" ? 1 : 0;
  }
  int64_t ReadIntegers(int64_t index, size_t /*field*/, std::span<int64_t> values) const override {
    const std::vector<int64_t> tokens = RowOf(static_cast<int>(index))["tokens"];
    std::ranges::copy(tokens, values.begin());
    return std::ssize(tokens);
  }
};

TEST_F(Fields, ADataSourceHasThemAsAFileDoes) {
  WriteJsonJob({kWords, kReader, kClassifier});
  Train();
  Edit("type: kJsonInput", "type: kUserInput");
  Edit("path: \"rows.jsonl\"", "");
  Driver(Read().WithData("data", std::make_shared<TokenSource>()), {.threads = 1})
      .Train({.folder = "fed"});
  EXPECT_EQ(WeightsOf("fed/model.safetensors"), WeightsOf("run/model.safetensors"));
}

TEST_F(Fields, TrainOnAGpuAsOnTheCpu) {
  SINGA_NEED_DEVICE("simulated:0");
  for (const Strings& net : {Strings{kWords, kReader, kClassifier}, {kThreeHeads}}) {
    WriteJsonJob(net);
    for (const char* name : {"cpu", "simulated:0"}) {
      device = name;
      Train({"updater.type=kSGD", "precision=kFloat32"},
            {.folder = device, .existing = ExistingRun::kOverwrite});
    }
    ExpectCloseWeights("cpu", "simulated:0", 1e-5);
  }
}

TEST_F(Fields, NewWeightsRefuseLargeValuesAndTheWayOutLearns) {
  std::string lines;
  for (int row = 0; row < 400; ++row) {
    const double share = RandomUniform(3, row);
    lines += Json{{"price", 2e5 + 1e5 * share}, {"label", share > 0.5 ? "hi" : "lo"}}.dump() + "\n";
  }
  WriteFile("rows.jsonl", lines);
  WriteJsonJob({kClassifier});
  EXPECT_TRUE(Refused({}, {"\"head\"", "\"data:price\" has values of about 2.", "kBatchNorm"}));
  WriteJsonJob({R"(layer { type: kBatchNorm srclayers: "data:price" })", kClassifier});
  EXPECT_GT(MetricOf(Train({"train_steps=300", "validate_freq=100"}).validation, "accuracy"), 0.9);
}

TEST_F(Fields, AnRbmRefusesValuesBeyondItsSigmoids) {
  WriteFile("bytes.csv", "0,0,255\n0,100,30\n");
  WriteJob(R"(layer { name: "data" type: kCSVInput store_conf { path: "bytes.csv" batchsize: 2 } }
              layer { type: kRBMVis } layer { type: kRBMHid rbm_conf { hdim: 2 } })");
  EXPECT_TRUE(Refused({"validate_freq=0"}, {"puts out 0 to 255", "std_value: 255"}));
  EXPECT_TRUE(Train({"validate_freq=0", "layer.data.store_conf.std_value=255"}).finished);
}

}  // namespace
}  // namespace singa::test
