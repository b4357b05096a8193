// What a run computes and reports, and when.

#include <fmt/core.h>

#include "io/formats/event_file.h"
#include "singa/job.pb.h"
#include "singa/job/inspect.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Training = TinyJob;

TEST_F(Training, LearnsAndWritesTheRunFolder) {
  const RunResult result = Train({"train_steps=60"});
  EXPECT_TRUE(result.finished);
  EXPECT_EQ(result.model, "run/model.safetensors");
  EXPECT_EQ(result.checkpoint, "run/checkpoint/step60");
  EXPECT_GT(MetricOf(result.test, "accuracy"), 0.9);
  EXPECT_EQ(notices, "");
  EXPECT_EQ(NamesIn("run"), (Strings{".singa.lock", "best.safetensors", "checkpoint",
                                     io::EventFile::In("run").at(0).filename(), "metrics.jsonl",
                                     "model.safetensors", "resolved.conf"}));
  Strings names;
  for (const auto& entry : WeightsOf(result.model)) names.push_back(entry.first);
  EXPECT_EQ(names,
            (Strings{"batchnorm1.bias", "batchnorm1.running_mean", "batchnorm1.running_var",
                     "batchnorm1.weight", "conv.bias", "conv.weight", "head.bias", "head.weight"}));
}

TEST_F(Training, EventsFollowTheirFrequencyAndOrigin) {
  std::vector<int64_t> trained;
  const auto count = [&](const Report& report) {
    if (report.phase == "train") trained.push_back(report.samples);
  };
  Train({"train_steps=10", "disp_after=1", "validate_freq=5", "test_freq=3", "test_after=5",
         "checkpoint_freq=4", "checkpoint_after=3"},
        {.on_report = count});
  EXPECT_EQ(Reports(), "val 0, train 1, val 5, test 5, train 5, test 8, train 9, val 10, test 10");
  EXPECT_EQ(trained, (std::vector<int64_t>{16, 32, 32}));
  EXPECT_EQ(NamesIn("run/checkpoint"), (Strings{"step10", "step3", "step7"}));
}

TEST_F(Training, EpochsAreRoundedUpToWholeSteps) {
  EXPECT_EQ(CheckJob(Read({"train_epochs=2"})).train_steps, 13);
  EXPECT_EQ(CheckJob(Read({"train_epochs=0.16"})).train_steps, 1);
  EXPECT_EQ(CheckJob(Read({"train_epochs=2", "updater.accumulate=2"})).train_steps, 7);
}

TEST_F(Training, StepsCapAnEvaluation) {
  const RunResult capped = Train({"test_steps=2", "validate_steps=99"});
  EXPECT_EQ(MetricOf(capped.test, "samples"), 16);
  EXPECT_EQ(MetricOf(capped.validation, "samples"), 20);

  const RunResult none = Train({"test_steps=0", "validate_steps=0"}, {.folder = "none"});
  EXPECT_FALSE(none.test || none.validation);
  EXPECT_FALSE(fs::exists("none/best.safetensors"));
}

TEST_F(Training, OnlyTheSeedChangesTheBits) {
  const auto weights = WeightsOf(Train().model);
  const RunResult busy = Train({"validate_freq=1", "test_freq=2", "checkpoint_freq=7",
                                "disp_freq=0", "layer.data.store_conf.prefetching=false"},
                               {.folder = "busy"});
  EXPECT_TRUE(WeightsOf(busy.model) == weights);
  EXPECT_FALSE(WeightsOf(Train({"seed=8"}, {.folder = "other"}).model) == weights);
}

TEST_F(Training, ResolvedJobRunsAgainFromAnywhere) {
  Train({"train_epochs=1.5", "updater.learning_rate.base_lr=0.0123456789",
         "layer.conv.convolution_conf.num_filters=5"});
  const fs::path run = fs::absolute("run");
  const ScratchFolder elsewhere;
  fs::copy_file(run / "resolved.conf", "job.conf");
  Train();
  EXPECT_EQ(RepeatableFingerprint("run"), RepeatableFingerprint(run));
}

TEST_F(Training, BestModelIsThatOfTheBestValidation) {
  // With the validation labels wrong, training makes the model worse.
  Images wrong("val", 20);
  for (char& label : wrong.labels) label = static_cast<char>((label + 1) % 3);
  wrong.WriteIdx("val");
  std::map<std::pair<double, double>, int64_t> ranking;
  const auto rank = [&](const Report& report) {
    if (report.phase != "val") return;
    ranking[{-MetricOf(report, "accuracy"), MetricOf(report, "loss")}] = report.step;
  };
  Train({"validate_freq=2", "validate_after=2", "checkpoint_freq=2"}, {.on_report = rank});
  const int64_t best = ranking.begin()->second;
  EXPECT_LT(best, 20);
  EXPECT_TRUE(WeightsOf("run/best.safetensors") ==
              WeightsOf(fmt::format("run/checkpoint/step{}/model.safetensors", best)));
}

TEST_F(Training, CheckpointKeepPrunesTheOldest) {
  Train({"checkpoint_freq=3", "checkpoint_keep=3"});
  EXPECT_EQ(NamesIn("run/checkpoint"), (Strings{"step15", "step18", "step20"}));
}

TEST_F(Training, CheckpointsGoByTheClockByDefaultAndTwoAreKept) {
  EXPECT_GT(Read().proto().checkpoint_seconds(), 0);
  Train({"checkpoint_seconds=1e-12"});  // Any step takes longer.
  EXPECT_EQ(NamesIn("run/checkpoint"), (Strings{"step19", "step20"}));
  Train({"checkpoint_seconds=0"}, {.folder = "never"});
  EXPECT_EQ(NamesIn("never/checkpoint"), Strings{"step20"});
}

TEST_F(Training, NonFiniteLossNamesStepAndLayerAndGoodCheckpointsStay) {
  TrainUntil(5);
  const auto good = Fingerprint("run/checkpoint");
  EXPECT_TRUE(Fails([&] { Resume({"updater.learning_rate.base_lr=1e38"}); },
                    {"step 6: the loss is not finite", "first in layer \"conv\""}));
  EXPECT_EQ(Fingerprint("run/checkpoint"), good);
  EXPECT_FALSE(fs::exists("run/model.safetensors"));
  EXPECT_TRUE(Resume().finished);
}

TEST_F(Training, NonFiniteWeightsAreNeverSaved) {
  const Strings overflow = {"updater.type=kSGD", "updater.learning_rate.base_lr=3e38",
                            "layer.loss.loss_weight=1e6", "checkpoint_freq=1"};
  EXPECT_TRUE(Fails([&] { Train(overflow); }, {"step 1: the parameter \"", "is not finite"}));
  EXPECT_EQ(NamesIn("run/checkpoint"), Strings{"step0"});
}

using Data = TinyJob;

TEST_F(Data, LabelOutOfRangeNamesFileRowValueAndRange) {
  for (const int label : {3, -1}) {
    std::vector<int32_t> labels(30);
    labels[11] = label;
    WriteFile("test-labels", Idx(kIdxInt, {30}, BigEndian(labels)));
    EXPECT_TRUE(
        Refused({}, {fmt::format("test-labels: row 12 has the label {}", label), "0 to 2"}));
    EXPECT_FALSE(fs::exists("run"));
  }
  EXPECT_TRUE(Train({"layer.loss.softmaxloss_conf.ignore_label=-1"}).finished);
}

TEST_F(Data, AccuracyOf672SamplesIsTheSameAtBatch1And100And1000) {
  Images("test", 672).WriteIdx("test");
  const auto test = [&](const std::string& batch) {
    return Train({"train_steps=3", "layer.data@test.store_conf.batchsize=" + batch},
                 {.folder = batch})
        .test.value_or(Report{});
  };
  const Report single = test("1");
  EXPECT_LT(MetricOf(single, "accuracy"), 1);
  for (const char* batch : {"100", "1000"}) {
    const Report report = test(batch);
    EXPECT_EQ(MetricOf(report, "accuracy"), MetricOf(single, "accuracy"));
    EXPECT_NEAR(MetricOf(report, "loss"), MetricOf(single, "loss"), 1e-5);
    EXPECT_TRUE(Says(report.ToString(), {"(672 samples)"}));
  }
}

TEST_F(Data, PathWithSpacesLoads) {
  Images("train", 50).WriteIdx("my data/the été");
  Edit("train-images", "my data/the été-images");
  EXPECT_TRUE(Train({}, {.folder = "my runs/run 1"}).finished);
  EXPECT_EQ(CheckJob(Job::FromFile("my runs/run 1/resolved.conf")).train_samples, 50);
}

TEST_F(Data, FractionalTargetsSuitRegressionAndClassificationNamesTheRow) {
  std::vector<float> targets(50, 1);
  targets[4] = 1.6F;
  WriteFile("train-labels", Idx(kIdxFloat, {50}, BigEndian(targets)));
  EXPECT_TRUE(Refused({}, {"train-labels: row 5 has the label 1.6", "whole number"}));

  WriteFile("test-labels", Idx(kIdxFloat, {30}, BigEndian(std::vector<float>(30, 3.6F))));
  const RunResult zero = Train({"train_steps=0", "layer.loss.type=kEuclideanLoss",
                                "layer.head.innerproduct_conf.num_output=1",
                                "layer.head.param.0.init={type: kConstant value: 0}"});
  EXPECT_NEAR(MetricOf(zero.test, "loss"), 3.6 * 3.6 / 2, 1e-5);
  EXPECT_EQ(MetricOf(zero.test, "samples"), 30);
}

TEST_F(Data, RecordsWithMeanAndStdFilesTrainAsIdxWithValues) {
  WriteFile("train/shard.dat", Images("train", 50).ToKv());
  WriteFile("mean.kv", Kv({DataRecord(std::vector<float>(36, 128))}));
  WriteFile("std.kv", Kv({DataRecord(std::vector<float>(36, 64))}));
  const auto weights = WeightsOf(Train({}, {.folder = "idx"}).model);
  Edit("kIdxInput", "kRecordInput");
  Edit("train-images", "train");
  Edit("mean_value: 128 std_value: 64", R"(mean_file: "mean.kv" std_file: "std.kv")");
  EXPECT_TRUE(WeightsOf(Train().model) == weights);

  WriteFile("std.kv", Kv({DataRecord(std::vector<float>(36, 0))}));
  EXPECT_TRUE(Refused({}, {PlaceOf("std_file"), "std.kv is 0"}));
  WriteFile("mean.kv", Kv({DataRecord({1, 2})}));
  EXPECT_TRUE(Refused({}, {PlaceOf("mean_file"), "mean.kv has 2 values", "36"}));
}

}  // namespace
}  // namespace singa::test
