// A run that ends by training on its validation rows too.

#include <gmock/gmock.h>

#include "io/table/dates.h"
#include "singa/singa.h"
#include "tables/flow.h"
#include "weights/model_file.h"

namespace singa::test {
namespace {

class Refitting : public TableFlow {
 protected:
  static std::string Day(int day) { return io::FormatTime(1640995200.0 + 86400.0 * day, false); }

  /// The target is 10 * x, but 30 more in a shop that has opened in the validation period.
  static void SaveSales() {
    Save("t.csv", "day,shop,x,y", 300, [](int i) {
      const double x = RandomUniform(1, i);
      const bool opened = i >= 250 && i % 2 == 0;
      return fmt::format("{},{},{:.3f},{:.3f}", Day(i),
                         opened ? "west" : Strings{"north", "south"}[i % 3 % 2], x,
                         10 * x + (opened ? 30 : 0));
    });
    WriteFile("new.csv", "day,shop,x,y\n" + Day(300) + ",west,0.5,35\n");
  }

  static Job ShortJob() {
    return Job::FromFile("t.conf",
                         Strings{"train_steps=60", "validate_freq=20", "validate_after=20",
                                 "updater.learning_rate.cosine_conf.cycles=1"});
  }
};

TEST_F(Refitting, ATableThatIsSplitByTimeLearnsFromItsLatestRowsToo) {
  SaveSales();
  InitAndTrain("t.csv --target y --time day", 300);
  const auto error = [](const char* model) {
    return Model::Load(model).Test("new.csv").targets.at(0).mae;
  };
  EXPECT_LT(error("run"), 10);
  EXPECT_GT(error("run/best.safetensors"), 20);

  // Without other data, only the model that has not seen the validation rows can be judged.
  const Outcome tested = Singa("test run --importance --json");
  EXPECT_TRUE(Ended(tested, 0, {"refit", "best.safetensors"}));
  EXPECT_EQ(tested.out, Run("test run/best.safetensors --importance --json"));
  Run("report run -o page.html");
  EXPECT_TRUE(Says(ReadFile("page.html"),
                   {"is a refit", Model::Load("run/best.safetensors").Test().ToString()}));

  EXPECT_TRUE(
      Says(TryInit("t.csv --target y --from run/model.safetensors").out, {"run/best.safetensors"}));
  ASSERT_TRUE(Ended(TryInit("t.csv --target y --time none"), 0));
  EXPECT_FALSE(Job::FromFile("t.conf").proto().refit());
}

TEST_F(Refitting, ARunIsNotFinishedBeforeItsRefitAndResumesWithinIt) {
  SaveSales();
  ASSERT_TRUE(Ended(TryInit("t.csv --target y --time day"), 0));
  const Driver driver(ShortJob(), {.threads = 1});
  std::vector<RunStart> starts;
  const auto note_start = [&](const RunStart& start) { starts.push_back(start); };
  const RunResult whole = driver.Train({.folder = "whole", .on_start = note_start});
  ASSERT_EQ(starts.size(), 2U);
  EXPECT_EQ(starts[0].samples_per_epoch, 240);
  EXPECT_EQ(starts[1].samples_per_epoch, 300);
  EXPECT_EQ(starts[1].train_steps, whole.validation.value_or(Report()).step * 300 / 240);
  EXPECT_EQ(whole.model, "whole/model.safetensors");

  starts.clear();
  std::atomic<bool> stop = false;
  EXPECT_FALSE(
      driver
          .Train({.folder = "cut",
                  .stop = &stop,
                  .on_start = note_start,
                  .on_step =
                      [&](const RunProgress& now) { stop = starts.size() == 2 && now.step >= 7; }})
          .finished);
  EXPECT_TRUE(Ended(Singa("predict cut new.csv"), 2, {"has not finished"}));
  EXPECT_TRUE(
      driver.Train({.folder = "cut", .existing = ExistingRun::kResume, .on_start = note_start})
          .finished);
  EXPECT_EQ(starts.back().step, 7);
  EXPECT_EQ(ReadFile("cut/model.safetensors"), ReadFile("whole/model.safetensors"));
  for (const fs::directory_entry& entry : fs::directory_iterator("cut/checkpoint"))
    EXPECT_TRUE(entry.path().filename().string().starts_with("step")) << entry;
}

TEST_F(Refitting, ARunFromWeightsRefitsItsBestModelAndResumesWithoutThem) {
  SaveSales();
  InitAndTrain("t.csv --target y --time day", 60);
  fs::copy("run/best.safetensors", "base.safetensors");
  WriteFile("short.conf", ShortJob().ToString());
  Run("train short.conf -o tuned --threads 1 --weights base.safetensors");
  const std::string model = ReadFile("tuned/model.safetensors");
  fs::remove("base.safetensors");
  Run("train short.conf -o tuned --threads 1 --resume");
  EXPECT_EQ(ReadFile("tuned/model.safetensors"), model);

  // A job from the run still has rows to validate on.
  ASSERT_TRUE(Ended(TryInit("t.csv --target y --from run"), 0));
  EXPECT_EQ(Driver(ShortJob(), {.threads = 1})
                .Train({.folder = "next"})
                .validation.value_or(Report())
                .samples,
            60);
}

TEST_F(Refitting, TheModelTakesTheTemperatureOfValidationAndNoThreshold) {
  Save("t.csv", "day,x,y", 300, [](int i) {
    const double x = RandomUniform(1, i);
    return fmt::format("{},{:.3f},{}", Day(i), x, RandomUniform(2, i) < x ? "yes" : "no");
  });
  InitAndTrain("t.csv --target y --time day", 50);
  const auto temperature = [](const char* model) {
    const JobProto job = JobOf(io::ReadMetadata(model), model);
    return job.neuralnet().layer().rbegin()->softmaxloss_conf().temperature();
  };
  EXPECT_NE(temperature("run/model.safetensors"), 1);
  EXPECT_EQ(temperature("run/model.safetensors"), temperature("run/best.safetensors"));

  ASSERT_TRUE(Ended(TryInit("t.csv --target y --time day --threshold recall=0.9"), 0));
  EXPECT_FALSE(Job::FromFile("t.conf").proto().refit());
  EXPECT_TRUE(Ended(Singa("train t.conf --set refit=true"), 2, {"remove refit or the threshold"}));
}

TEST_F(Refitting, AForecastSaysWhenItIsTestedOnWhatItWasTrainedOn) {
  Save("t.csv", "day,y", 150, [](int i) { return fmt::format("{},{}", Day(i), i % 7); });
  InitAndTrain("t.csv --target y --task forecast --horizon 2", 50);
  EXPECT_TRUE(Ended(Singa("test run t.csv"), 0, {"the period that the model was trained on"}));
  EXPECT_FALSE(Says(Singa("test run").err, {"was trained on"}));
}

TEST_F(Refitting, SeveralProcessesGiveTheModelOfOne) {
  SaveSales();
  ASSERT_TRUE(Ended(TryInit("t.csv --target y --time day"), 0));
  WriteFile("short.conf", ShortJob().ToString());
  const auto error = [](const char* run) {
    return Model::Load(run).Test("t.csv").targets.at(0).rmse;
  };
  Run("train short.conf -o one --threads 1");
  Run("train short.conf -o two --threads 1 --set cluster.nworkers_per_group=2 "
      "--set cluster.nworkers_per_procs=1");
  EXPECT_NEAR(error("two"), error("one"), 1e-2);
  for (const Outcome& task : Srun(2, 2,
                                  Split("train short.conf -o tasks --threads 1 "
                                        "--device cluster",
                                        ' ')))
    EXPECT_TRUE(Ended(task, 0));
  EXPECT_NEAR(error("tasks"), error("one"), 1e-2);
}

}  // namespace
}  // namespace singa::test
