// A run stands for its best model, and neither resuming nor overwriting loses that.

#include <fmt/core.h>

#include "io/formats/safetensors.h"
#include "singa/job/model.h"
#include "support/command.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

class BestOfRun : public TinyJob {
 protected:
  static void WriteWrongLabels(const std::string& stem, uint32_t count) {
    Images wrong(stem, count);
    for (char& label : wrong.labels) label = static_cast<char>((label + 1) % 3);
    wrong.WriteIdx(stem);
  }
  static int64_t StepOf(const fs::path& model) { return Model::Load(model).Test().step; }

  const Strings often = {"validate_freq=2", "validate_after=2"};
};

TEST_F(BestOfRun, IsWhatTheFolderMeansInEveryCommand) {
  WriteWrongLabels("val", 20);
  const RunResult result = Train(often);
  const Report best = Model::Load("run/best.safetensors").Test();
  ASSERT_LT(best.step, 20);
  EXPECT_EQ(result.model, "run/best.safetensors");
  EXPECT_EQ(result.validation.value_or(Report()).step, best.step);
  EXPECT_NEAR(MetricOf(result.test, "loss"), MetricOf(best, "loss"), 1e-5);
  for (const std::string command : {"test {}", "predict {} test-images"}) {
    const Outcome outcome = Singa(fmt::format(fmt::runtime(command), "run"));
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.out, Singa(fmt::format(fmt::runtime(command), "run/best.safetensors")).out);
  }
  Singa("export run -o a.onnx");
  Singa("export run/best.safetensors -o b.onnx");
  EXPECT_EQ(ReadFile("a.onnx"), ReadFile("b.onnx"));
  Singa("report run -o page.html");
  EXPECT_TRUE(Says(ReadFile("page.html"), {fmt::format("<p>Test @ step {} ", best.step)}));
  EXPECT_TRUE(Says(ReadFile("page.html"),
                   {fmt::format("{:.4g} <small>(best model, step {})</small>",
                                MetricOf(result.validation, "accuracy"), best.step)}));
  Train({"checkpoint_path=run", "train_steps=0"}, {.folder = "next"});
  EXPECT_EQ(WeightsOf("next/model.safetensors"), WeightsOf("run/best.safetensors"));
}

TEST_F(BestOfRun, WritesTheRowsOfOutputLayers) {
  WriteWrongLabels("val", 20);
  Edit("layer { name: \"loss\"", R"(layer { name: "out" type: kCSVOutput include: kTest
      store_conf { path: "scores.csv" } } layer { name: "loss")");
  const int64_t best = Train(often).validation.value_or(Report()).step;
  ASSERT_LT(best, 20);
  const std::string scores = ReadFile("scores.csv");
  EXPECT_EQ(Split(scores).size(), 30);
  Train({"checkpoint_path=run", "train_steps=0"}, {.folder = "next"});
  EXPECT_EQ(ReadFile("scores.csv"), scores);
}

TEST_F(BestOfRun, WithADamagedScoreIsScoredAgain) {
  const RunResult first = Train();
  io::TensorFile best = io::ReadTensors("run/best.safetensors");
  best.metadata["singa.validation"] =
      "{\"a\":" + std::string(200000, '[') + std::string(200000, ']') + ",\"b\":1}";
  WriteFile("run/best.safetensors", io::SerializeTensors(best));
  EXPECT_NEAR(MetricOf(Resume().validation, "loss"), MetricOf(first.validation, "loss"), 1e-6);
}

TEST_F(BestOfRun, IsReportedBySeveralWorkersToo) {
  WriteWrongLabels("val", 20);
  workers = 2;
  for (const std::string split : {"0", "1"}) {
    const RunResult result =
        Train({"validate_freq=2", "layer.head.partition_dim=" + split}, {.folder = "run" + split});
    ASSERT_EQ(result.model.filename(), "best.safetensors");
    EXPECT_NEAR(MetricOf(result.test, "loss"), MetricOf(Model::Load(result.model).Test(), "loss"),
                1e-5);
  }
}

TEST_F(BestOfRun, GoesByTheMetricThatTheJobNames) {
  for (const std::string mode : {"", "kMax"}) {
    std::map<double, int64_t> steps;
    Train({"validate_freq=2", "best_metric=loss", "best_mode=" + mode},
          {.folder = "run" + mode, .on_report = [&](const Report& report) {
             if (report.phase == "val") steps[MetricOf(report, "loss")] = report.step;
           }});
    EXPECT_EQ(StepOf("run" + mode), mode.empty() ? steps.begin()->second : steps.rbegin()->second);
  }
  EXPECT_TRUE(Refused({"best_metric=acuracy"}, {"did you mean \"accuracy\""}));
}

TEST_F(BestOfRun, IsScoredAgainOnOtherValidationDataAndStaysIfItIsBetter) {
  Train();
  const std::string good = ReadFile("run/best.safetensors");
  WriteWrongLabels("train", 50);
  Images("val", 21).WriteIdx("val");
  const RunResult result = Resume(
      {"train_steps=60", "resume_on_changed_data=true", "updater.learning_rate.step_conf.gamma=1"});
  EXPECT_EQ(ReadFile("run/best.safetensors"), good);
  EXPECT_EQ(MetricOf(result.validation, "samples"), 21);

  WriteWrongLabels("val", 20);  // Its stored score would still be the higher one.
  Resume({"train_steps=61"});
  EXPECT_EQ(StepOf("run"), 61);
}

TEST_F(BestOfRun, IsSetAsideIfTheRunGoesOnWithoutValidation) {
  Train();
  const std::string best = ReadFile("run/best.safetensors");
  Resume({"train_steps=25", "validate_steps=0"});
  EXPECT_EQ(StepOf("run"), 25);
  EXPECT_EQ(ReadFile("run/best-1.safetensors"), best);
}

TEST_F(BestOfRun, IsSetAsideIfTheRunStartsAnewWithOtherValidationData) {
  Train();
  const std::string best = ReadFile("run/best.safetensors");
  fs::remove_all("run/checkpoint");  // As if it had been killed before its first.
  fs::remove("run/model.safetensors");
  Images("train", 50).WriteIdx("val");
  Images("val", 20).WriteIdx("train");
  EXPECT_EQ(Resume({"train_steps=1"}).validation.value_or(Report()).step, 1);
  EXPECT_EQ(ReadFile("run/best-1.safetensors"), best);
}

TEST_F(BestOfRun, IsTheResultAlsoIfAWorseModelReachesItsStep) {
  TrainUntil(1);
  fs::copy("run/checkpoint", "early", fs::copy_options::recursive);
  const RunResult good = Resume();
  fs::remove_all("run/checkpoint");
  fs::rename("early", "run/checkpoint");
  const RunResult again = Resume({"updater.learning_rate.base_lr=0"});
  EXPECT_EQ(again.model, "run/best.safetensors");
  EXPECT_EQ(MetricOf(again.validation, "loss"), MetricOf(good.validation, "loss"));
}

TEST_F(BestOfRun, ResumeRefusesOtherSamplesLabelsOrScalingAndTakesAnotherOrder) {
  TrainUntil(10);
  const auto before = Fingerprint("run");
  const Strings refusal = {"training data has changed", "resume_on_changed_data=true"};
  Images("other", 50).WriteIdx("train");
  EXPECT_TRUE(Refused({}, refusal, ExistingRun::kResume));
  WriteWrongLabels("train", 50);
  EXPECT_TRUE(Refused({}, refusal, ExistingRun::kResume));
  Images turned("train", 50);
  std::ranges::rotate(turned.labels, turned.labels.begin() + 1);
  std::ranges::rotate(turned.pixels, turned.pixels.begin() + Images::kPixels);
  turned.WriteIdx("train");
  EXPECT_TRUE(Refused({"layer.data.store_conf.std_value=1"},
                      {"std_value", "resume_on_changed_data"}, ExistingRun::kResume));
  EXPECT_EQ(Fingerprint("run"), before);
  EXPECT_TRUE(Resume().finished);
}

TEST_F(BestOfRun, OverwriteKeepsTheOldRunUntilANewOneFinishes) {
  Train();
  const auto old = Fingerprint("run/checkpoint");
  const std::string model = ReadFile("run/model.safetensors");
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(Fails(
        [&] {
          Train({"updater.type=kSGD", "updater.learning_rate.base_lr=1e30"},
                {.existing = ExistingRun::kOverwrite});
        },
        {"not finite"}));
    EXPECT_TRUE(Says(notices, {"earlier run stays in run/replaced-1 "}));
  }
  EXPECT_TRUE(Refuses([] { Model::Load("run"); }, {"run/replaced-1"}));
  TrainUntil(3, {}, ExistingRun::kOverwrite);
  EXPECT_EQ(ReadFile("run/replaced-1/model.safetensors"), model);
  EXPECT_EQ(Fingerprint("run/replaced-1/checkpoint"), old);
  EXPECT_EQ(StepOf("run/replaced-1"), 20);
  Resume();
  EXPECT_FALSE(fs::exists("run/replaced-1"));
}

}  // namespace
}  // namespace singa::test
