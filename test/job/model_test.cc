// A saved model: predicting with it, training on from it, and using it inside another program.

#include "singa/job/model.h"

#include <cmath>
#include <locale>

#include "io/formats/safetensors.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

Model Load(const fs::path& path = "run") { return Model::Load(path, {.device = {.threads = 1}}); }

std::vector<float> PredictFile(const Model& model, const fs::path& path) {
  std::vector<float> rows;
  model.PredictFiles({&path, 1}, [&](const Prediction& row) {
    rows.insert(rows.end(), row.values.begin(), row.values.end());
  });
  return rows;
}

using SavedModel = TinyJob;

TEST_F(SavedModel, PredictsWithItsDataAndMeanFileDeleted) {
  const Images images("test", 30);
  const std::vector<float> samples = images.ToFloats();
  WriteFile("mean.kv", Kv({DataRecord({samples.begin(), samples.begin() + Images::kPixels})}));
  const RunResult result =
      Train({"layer.data.store_conf.mean_value=", "layer.data.store_conf.mean_file=mean.kv"});
  const std::string bytes = ReadFile(result.model);
  for (const std::string& name : NamesIn(".")) fs::remove_all(name);
  WriteFile("alone", bytes);

  const Model model = Load("alone");
  EXPECT_EQ(model.input_shape().ToString(), "[1, 6, 6]");
  EXPECT_TRUE(model.classifies());
  const std::vector<float> scores = model.Predict(samples);
  ASSERT_EQ(scores.size(), 90U);
  double loss = 0;
  for (size_t row = 0; row < 30; ++row) loss -= std::log(scores[3 * row + images.labels[row]]) / 30;
  EXPECT_NEAR(loss, MetricOf(result.test, "loss"), 1e-6);
  EXPECT_TRUE(Refuses([&] { model.Test(); }, {"alone: ", "test-images", "name a data file"}));
}

TEST_F(SavedModel, ReadsEitherFormatWhicheverItWasTrainedOn) {
  const double trained = MetricOf(Train().test, "loss");
  const std::string expected = Load().Test().ToJson();
  EXPECT_NEAR(MetricOf(Load().Test(), "loss"), trained, 1e-7);  // Folding batch norm rounds.
  const Images images("test", 30);
  WriteFile("test.kv", images.ToKv());
  WriteFile("db/shard.dat", images.ToKv());
  WriteFile("test-images.gz", Gzipped(ReadFile("test-images")));
  WriteFile("test-labels.gz", Gzipped(ReadFile("test-labels")));
  Train({"layer.data@test.type=kRecordInput", "layer.data@test.store_conf.path=test.kv"},
        {.folder = "records"});
  for (const char* folder : {"run", "records"}) {
    const Model model = Load(folder);
    EXPECT_EQ(model.Test().ToJson(), expected);
    for (const char* data : {"test-images", "test-images.gz", "test.kv", "db"}) {
      EXPECT_EQ(model.Test(data).ToJson(), expected) << data;
      EXPECT_EQ(PredictFile(model, data), model.Predict(images.ToFloats())) << data;
    }
    EXPECT_TRUE(Refuses([&] { PredictFile(model, "job.conf"); },
                        {"job.conf: this is neither an IDX file nor a kvfile"}));
  }
}

TEST_F(SavedModel, RefusesSamplesThatDoNotFit) {
  const Model model = Load(Train().checkpoint);
  WriteFile("small-images", Idx(kIdxByte, {1, 2, 2}, "abcd"));
  WriteFile("small-labels", Idx(kIdxByte, {1}, {1}));
  fs::copy_file("test-images", "unlabelled");
  EXPECT_TRUE(Refuses([&] { model.Predict(std::vector<float>(37)); }, {"37 values", "[1, 6, 6]"}));
  EXPECT_TRUE(Refuses([&] { PredictFile(model, "small-images"); }, {"[2, 2]", "[1, 6, 6]"}));
  EXPECT_TRUE(Refuses([&] { model.Test("small-images"); }, {"small-images", "[1, 6, 6]"}));
  EXPECT_TRUE(Refuses([&] { model.Test("unlabelled"); }, {"--labels"}));
  EXPECT_EQ(model.Test("unlabelled", "test-labels").ToJson(), model.Test().ToJson());
}

TEST_F(SavedModel, CutInHalfOrWithOneByteChangedIsReportedAsDamaged) {
  const std::string bytes = ReadFile(Train().model);
  WriteFile("half", bytes.substr(0, bytes.size() / 2));
  EXPECT_TRUE(Refuses([] { Load("half"); }, {"half: the file is damaged"}));
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 1;
    WriteFile("changed", changed);
    ASSERT_TRUE(Refuses([] { Load("changed"); }, {"changed: the file is damaged"})) << at;
    fs::remove("changed");
  }
}

TEST_F(SavedModel, OfANewerFormatOrWithoutANetSaysSo) {
  io::TensorFile file = io::ReadTensors(Train().model);
  file.metadata["singa.format_version"] = "3";
  WriteFile("newer", io::SerializeTensors(file));
  EXPECT_TRUE(Refuses([] { Load("newer"); }, {"newer: ", "format version 3"}));
  file.metadata.clear();
  WriteFile("bare", io::SerializeTensors(file));
  EXPECT_TRUE(Refuses([] { Load("bare"); }, {"bare: ", "--weights"}));
}

TEST_F(SavedModel, WithADamagedStepSaysSo) {
  io::TensorFile file = io::ReadTensors(Train().model);
  for (const char* step : {"", "20x", "-1", "99999999999999999999"}) {
    file.metadata["singa.step"] = step;
    WriteFile("damaged", io::SerializeTensors(file));
    EXPECT_TRUE(Refuses([] { Load("damaged"); }, {"damaged: ", "singa.step"})) << step;
  }
}

TEST_F(SavedModel, DoesNotReadItsWeightsInAnotherShape) {
  Train();
  EXPECT_TRUE(Refuses(
      [] { Model::Load("run", {.overrides = {"layer.head.innerproduct_conf.transpose=true"}}); },
      {"head.weight", "[3, 64]", "[64, 3]"}));
}

TEST_F(SavedModel, RefusesSamplesWhoseAxesAreInAnotherOrder) {
  Train();
  const std::string pixels = Images("more", 2).pixels;
  WriteFile("wide-images", Idx(kIdxByte, {2, 4, 9}, pixels));
  WriteFile("wide-labels", Idx(kIdxByte, {2}, std::string(2, '\0')));
  EXPECT_TRUE(Refuses([] { PredictFile(Load(), "wide-images"); }, {"[4, 9]", "[1, 6, 6]"}));
  EXPECT_TRUE(Refuses([] { Load().Test("wide-images"); }, {"[4, 9]", "[1, 6, 6]"}));

  WriteFile("flat", Idx(kIdxByte, {2, 36}, pixels));
  WriteFile("grey", Idx(kIdxByte, {2, 6, 6, 1}, pixels));
  EXPECT_EQ(PredictFile(Load(), "flat"), PredictFile(Load(), "grey"));
}

TEST_F(SavedModel, OfAnUnfinishedRunPointsToItsCheckpoint) {
  TrainUntil(7);
  EXPECT_TRUE(Refuses([] { Load(); }, {"not finished", "run/checkpoint/step7"}));
  EXPECT_EQ(Load("run/checkpoint/step7").Test().step, 7);
}

TEST_F(SavedModel, RefusesOverridesThatOnlyTrainingReads) {
  Train();
  EXPECT_TRUE(Refuses([] { Model::Load("run", {.overrides = {"test_steps=1"}}); },
                      {"--set test_steps=1", "only layers"}));
}

using FineTuning = TinyJob;

TEST_F(FineTuning, TenStepsFromWeightsOfStep500RunOnAFreshSchedule) {
  const RunResult base = Train({"train_steps=500"}, {.folder = "base"});
  std::vector<Report> reports;
  const RunResult tuned =
      Train({"train_steps=10", "test_freq=99", "checkpoint_path=base/checkpoint/step500"},
            {.on_report = [&](const Report& report) { reports.push_back(report); }});
  EXPECT_EQ(tuned.step, 10);
  EXPECT_EQ(notices, "");
  ASSERT_EQ(Reports(), "test 0, train 0, train 4, train 8, train 10, val 10, test 10");
  EXPECT_EQ(MetricOf(reports[0], "loss"), MetricOf(base.test, "loss"));
  EXPECT_FLOAT_EQ(MetricOf(reports[1], "lr"), 0.02F);
  EXPECT_FLOAT_EQ(MetricOf(reports[3], "lr"), 0.01F);
}

TEST_F(FineTuning, TenWayHeadIsNamedOrOnRequestReplacedAndListed) {
  const auto base =
      WeightsOf(Train({"layer.head.innerproduct_conf.num_output=10"}, {.folder = "base"}).model);
  EXPECT_TRUE(Refused({"checkpoint_path=base"}, {"\"head.bias\"", "[10]", "[3]", "fresh"}));

  const Strings renamed = {"layer.head.name=top", "train_steps=0"};
  const auto fresh = WeightsOf(Train(renamed, {.folder = "fresh"}).model);
  const auto tuned = WeightsOf(
      Train({renamed[0], renamed[1], "checkpoint_path=base", "weights_conf.fresh=top.*"}).model);
  EXPECT_TRUE(Says(notices, {"no use for head.bias, head.weight", "afresh: top.bias, top.weight"}));
  EXPECT_EQ(tuned.size(), 8U);
  for (const auto& [name, bytes] : tuned) {
    EXPECT_TRUE(bytes == (name.starts_with("top.") ? fresh : base).at(name)) << name;
  }
}

void WriteForeign(const std::string& name, const std::vector<float>& values) {
  WriteFile("foreign",
            WithLength("{\"" + name + R"(":{"dtype":"F32","shape":[3],"data_offsets":[0,12]}})") +
                std::string(reinterpret_cast<const char*>(values.data()), 12));
}

TEST_F(FineTuning, ForeignFileLoadsByNameAndALaterOneWins) {
  Train({}, {.folder = "base"});
  WriteForeign("head.bias", {1, 2, 3});
  const RunResult result = Train({"train_steps=0", R"(checkpoint_path=["base", "foreign"])"});
  EXPECT_EQ(io::ReadTensors(result.model).tensors.at("head.bias").ToFloats(),
            (std::vector<float>{1, 2, 3}));
}

TEST_F(FineTuning, FileInWhichNoNameMatchesIsAnError) {
  WriteForeign("fc.bias", {1, 2, 3});
  EXPECT_TRUE(Refused({"checkpoint_path=foreign"},
                      {"foreign: no name in it matches", "fc.bias", "batchnorm1.bias"}));
}

TEST_F(FineTuning, NonFiniteWeightsAreBadInput) {
  for (const float bad : {NAN, INFINITY}) {
    WriteForeign("head.bias", {1, bad, 3});
    EXPECT_TRUE(Refused({"checkpoint_path=foreign"}, {"foreign: ", "\"head.bias\""})) << bad;
  }
}

using Embedding = TinyJob;

TEST_F(Embedding, MissingFileThenBadJobThenGoodOneInOneProcess) {
  EXPECT_TRUE(Refuses([] { Job::FromFile("absent.conf"); }, {"absent.conf: cannot open"}));
  EXPECT_TRUE(Refused({"layer.conv.convolution_conf.kernel=9"}, {"\"conv\""}));
  EXPECT_EQ(Load(Train().model).Test().samples, 30);
}

TEST_F(Embedding, CallbacksExceptionReachesTheHostAndFreesTheFolder) {
  const auto give_up = [](const RunProgress&) { throw std::range_error("host"); };
  EXPECT_THROW(Train({}, {.on_step = give_up}), std::range_error);
  EXPECT_TRUE(Resume().finished);
}

/// Makes the process write 1234.5 as 1.234,5 for as long as it lives.
class DecimalComma {
 public:
  DecimalComma() : previous_(std::locale::global(std::locale(std::locale(), new Marks))) {}
  DecimalComma(const DecimalComma&) = delete;
  DecimalComma& operator=(const DecimalComma&) = delete;
  ~DecimalComma() { std::locale::global(previous_); }

 private:
  class Marks final : public std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };

  std::locale previous_;
};

TEST_F(Embedding, DecimalCommaLocaleChangesNothing) {
  const Strings job = {"updater.weight_decay=0.5", "step=1000", "train_steps=1010"};
  Train(job, {.folder = "plain"});
  const std::string plain = Model::Load("plain").Test().ToString();
  const DecimalComma locale;
  ASSERT_EQ((std::ostringstream() << 1234.5).str(), "1.234,5");
  TrainUntil(1004, job);
  Resume(job);
  EXPECT_TRUE(SameResults("run", "plain"));
  EXPECT_TRUE(Says(ReadFile("run/resolved.conf"), {"weight_decay: 0.5", "step: 1000"}));
  EXPECT_EQ(Load().Test().ToString(), plain);
}

}  // namespace
}  // namespace singa::test
