// What a run may do to its folder, and how it goes on from there.

#include <unistd.h>

#include "io/formats/safetensors.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using RunFolder = TinyJob;

TEST_F(RunFolder, IsTheOptionElseTheWorkspaceElseTheName) {
  EXPECT_EQ(Train({"cluster.workspace=space"}).model, "run/model.safetensors");
  const auto model = [](const std::string& assignment) {
    return Driver(Read({assignment}), {.threads = 1}).Train().model;
  };
  EXPECT_EQ(model("cluster.workspace=space"), "space/model.safetensors");
  EXPECT_EQ(model("name=a/b"), "runs/a_b/model.safetensors");
  EXPECT_EQ(model("name="), "runs/job/model.safetensors");
}

TEST_F(RunFolder, ThatHoldsARunIsRefusedWithoutResumeOrOverwrite) {
  Train({"checkpoint_freq=5"});
  const auto before = Fingerprint("run");
  EXPECT_TRUE(Refused({}, {"run: ", "--resume", "--overwrite"}));
  EXPECT_EQ(Fingerprint("run"), before);

  Train({"train_steps=3", "validate_steps=0"}, {.existing = ExistingRun::kOverwrite});
  Train({"train_steps=3", "validate_steps=0"}, {.folder = "fresh"});
  EXPECT_EQ(RepeatableFingerprint("run"), RepeatableFingerprint("fresh"));
}

TEST_F(RunFolder, DebugInfoGoesWithItsRun) {
  Train({"debug=true", "train_steps=5"});
  WriteFile("run/visualization/mine.json", "{}");
  Train({"debug=true", "train_steps=1"}, {.existing = ExistingRun::kMoveAside});
  EXPECT_EQ(NamesIn("run/earlier-1/visualization").size(), 4U);
  EXPECT_EQ(NamesIn("run/visualization"),
            (Strings{"bp-step0-loc0.json", "fp-step0-loc0.json", "mine.json"}));
  Train({"train_steps=1"}, {.existing = ExistingRun::kOverwrite});
  EXPECT_EQ(NamesIn("run/visualization"), Strings{"mine.json"});
}

TEST_F(RunFolder, ABestModelWithADamagedScoreIsReplaced) {
  TrainUntil(10, {"validate_freq=5"});
  io::TensorFile best = io::ReadTensors("run/best.safetensors");
  best.metadata["singa.validation"] = R"({"samples": 20, "accuracy": null, "loss": "low"})";
  WriteFile("run/best.safetensors", io::SerializeTensors(best));
  EXPECT_TRUE(Resume({"validate_freq=5"}).finished);
  EXPECT_FALSE(
      Says(io::ReadTensors("run/best.safetensors").metadata["singa.validation"], {"null"}));
}

TEST_F(RunFolder, OfALiveRunIsRefused) {
  int tried = 0;
  const auto intrude = [&](const RunProgress&) {
    for (const auto mode : {ExistingRun::kRefuse, ExistingRun::kResume, ExistingRun::kOverwrite}) {
      EXPECT_TRUE(Refused({}, {"run: another singa is running"}, mode));
      ++tried;
    }
  };
  Train({"train_steps=1"}, {.on_step = intrude});
  EXPECT_EQ(tried, 3);
  EXPECT_TRUE(Resume().finished);
}

TEST_F(RunFolder, UsersFilesAreNeverTouched) {
  const Strings mine = {"run/notes.txt", "run/mine.safetensors", "run/checkpoint/notes.txt",
                        "run/checkpoint/step3-kept/model.safetensors", "run/checkpoint/step03/a"};
  for (const std::string& path : mine) WriteFile(path, path);
  TrainUntil(7, {"checkpoint_freq=3", "checkpoint_keep=1"});
  Resume();
  Train({}, {.existing = ExistingRun::kOverwrite});
  for (const std::string& path : mine) EXPECT_EQ(ReadFile(path), path);
}

TEST_F(RunFolder, OfAnotherProgramIsRefusedAndLeftAsItWas) {
  Train({"train_steps=1"}, {.folder = "ours"});
  io::TensorFile weights = io::ReadTensors("ours/model.safetensors");
  weights.metadata = {{"format", "pt"}};
  const std::map<std::string, std::string> theirs = {
      {"model.safetensors", io::SerializeTensors(weights)},
      {"best.safetensors", "a pointer to a large file"},
      {"metrics.jsonl", "{\"epoch\": 1, \"f1\": 0.5}\n"}};
  for (const auto& [name, content] : theirs) {
    WriteFile("run/" + name, content);
    for (const auto mode : {ExistingRun::kRefuse, ExistingRun::kResume, ExistingRun::kOverwrite})
      EXPECT_TRUE(Refused({}, {name + ": singa did not write this file"}, mode));
    EXPECT_EQ(NamesIn("run"), Strings{name});
    EXPECT_EQ(ReadFile("run/" + name), content);
    fs::remove_all("run");
  }
}

TEST_F(RunFolder, BadInputNeverHarmsARunEvenWithOverwrite) {
  Train();
  const auto before = Fingerprint("run");
  WriteFile("cut", ReadFile("test-images").substr(0, 100));
  const std::map<std::string, std::string> cases = {
      {"trian_steps=1", "train_steps"},
      {"train_steps=", "how long"},
      {"layer.conv.convolution_conf.kernel=9", "\"conv\""},
      {"layer.head.innerproduct_conf.num_output=2", "label 2"},
      {"layer.data@test.store_conf.path=cut", "cut off"},
      {"checkpoint_path=absent", "absent: cannot open"},
      {"checkpoint_path=cut", "damaged"},
      {"layer.head.name=\xFF", "UTF-8"}};
  for (const auto& [assignment, reason] : cases) {
    EXPECT_TRUE(Refused({assignment}, {reason}, ExistingRun::kOverwrite)) << assignment;
    ASSERT_EQ(Fingerprint("run"), before) << assignment;
  }
}

/// File permissions do not bind root, so root becomes another user for as long as this lives.
class Unprivileged {
 public:
  Unprivileged() : was_root_(geteuid() == 0 && seteuid(65534) == 0) {}
  Unprivileged(const Unprivileged&) = delete;
  Unprivileged& operator=(const Unprivileged&) = delete;
  ~Unprivileged() {
    if (was_root_ && seteuid(0) != 0) ADD_FAILURE() << "cannot become root again";
  }

 private:
  bool was_root_;
};

TEST_F(RunFolder, UnwritableIsRefusedBeforeStepOne) {
  const Driver driver(Job::FromString(R"(train_steps: 1 neuralnet {
      layer { type: kRandomInput store_conf { batchsize: 2 shape: 3 } }
      layer { type: kInnerProduct innerproduct_conf { num_output: 10 } }
      layer { type: kSoftmaxLoss } })"),
                      {.threads = 1});
  fs::create_directories("closed");
  fs::create_directories("partly/checkpoint");
  fs::create_directories("used/checkpoint");
  WriteFile("used/.singa.lock", "");
  for (const char* open : {".", "partly", "used/checkpoint", "used/.singa.lock"}) {
    fs::permissions(open, fs::perms::all);
  }
  for (const char* closed : {"closed", "partly/checkpoint", "used"}) {
    fs::permissions(closed, fs::perms{0555});
  }
  {
    const Unprivileged user;
    if (geteuid() == 0) GTEST_SKIP() << "there is no user but root here";
    const auto step = [](const RunProgress&) { ADD_FAILURE() << "it trained"; };
    for (const char* folder :
         {"job.conf", "job.conf/run", "closed", "closed/run", "partly", "used"}) {
      EXPECT_TRUE(Refuses([&] { driver.Train({.folder = folder, .on_step = step}); },
                          {"must be writable", "--out"}))
          << folder;
    }
  }
  fs::permissions("used", fs::perms::all);
}

using Resuming = TinyJob;

TEST_F(Resuming, SevenStepsAndThirteenGiveTheBitsOfTwenty) {
  const Strings busy = {"validate_freq=7", "test_freq=5"};
  for (const int count : {1, 2}) {
    threads = count;
    fs::remove_all("run");
    Train(busy, {.folder = "whole", .existing = ExistingRun::kOverwrite});
    const RunResult stopped = TrainUntil(7, busy);
    EXPECT_FALSE(stopped.finished);
    EXPECT_EQ(stopped.checkpoint, "run/checkpoint/step7");
    EXPECT_FALSE(fs::exists("run/model.safetensors"));

    int steps = 0;
    Train(busy,
          {.existing = ExistingRun::kResume, .on_step = [&](const RunProgress&) { ++steps; }});
    EXPECT_EQ(steps, 13);
    EXPECT_EQ(notices, "");
    EXPECT_TRUE(SameResults("run", "whole"));
  }
  EXPECT_EQ(Reports(),
            "val 0, test 0, train 0, train 4, test 5, val 7, train 8, test 10, train 12, val 14, "
            "test 15, train 16, train 20, val 20, test 20");
}

TEST_F(Resuming, AfterEveryStepGivesTheSameBits) {
  const Strings job = {"train_steps=9", "updater.accumulate=2", "validate_freq=3", "warmup_steps=4",
                       "layer.data@train.store_conf.random_skip=40"};
  Train(job, {.folder = "whole"});
  for (int64_t step = 1; step <= 9; ++step) {
    EXPECT_EQ(TrainUntil(step, job, ExistingRun::kResume).step, step);
  }
  Resume(job);
  EXPECT_TRUE(SameResults("run", "whole"));
}

TEST_F(Resuming, AFinishedRunChangesNothingUnlessItIsLengthened) {
  Train();
  const auto before = RepeatableFingerprint("run");
  EXPECT_TRUE(Resume().finished);
  EXPECT_EQ(RepeatableFingerprint("run"), before);
  EXPECT_TRUE(Refused({"train_steps=19"}, {"past step 19"}, ExistingRun::kResume));

  Resume({"train_steps=25"});
  EXPECT_TRUE(Says(notices, {"has changed", "train_steps"}));
  EXPECT_EQ(ReadFile("run/model.safetensors"),
            ReadFile(Train({"train_steps=25"}, {.folder = "whole"}).model));
}

TEST_F(Resuming, DamagedNewestCheckpointFallsBack) {
  Train({"checkpoint_freq=5"}, {.folder = "whole"});
  for (const std::string file : {"manifest.json", "model.safetensors", "updater.safetensors"}) {
    for (const bool missing : {false, true}) {
      TrainUntil(12, {"checkpoint_freq=5"}, ExistingRun::kOverwrite);
      const std::string path = "run/checkpoint/step12/" + file;
      missing ? static_cast<void>(fs::remove(path)) : Damage(path);
      Resume({"checkpoint_freq=5"});
      EXPECT_TRUE(Says(notices, {path, missing ? "cannot open" : "damaged", "checkpoint before"}));
      EXPECT_TRUE(SameResults("run", "whole"));
    }
  }
}

TEST_F(Resuming, WithoutASoundCheckpointIsAnErrorThatLosesNothing) {
  Train({"checkpoint_freq=15", "checkpoint_after=15"});
  Damage("run/checkpoint/step15/model.safetensors");
  Damage("run/checkpoint/step20/manifest.json");
  auto before = Fingerprint("run");
  EXPECT_TRUE(Refused({}, {"no sound checkpoint", "--overwrite"}, ExistingRun::kResume));
  EXPECT_EQ(Fingerprint("run"), before);

  for (const char* step : {"run/checkpoint/step15", "run/checkpoint/step20"}) fs::remove_all(step);
  before = Fingerprint("run");
  EXPECT_TRUE(Refused({}, {"no checkpoint", "--weights"}, ExistingRun::kResume));
  EXPECT_EQ(Fingerprint("run"), before);
}

TEST_F(Resuming, WithAnotherNetOrUpdaterIsRefused) {
  TrainUntil(7);
  const auto before = Fingerprint("run");
  const std::map<std::string, std::string> cases = {
      {"layer.head.name=top", "top.bias"},
      {"layer.head.innerproduct_conf.bias_term=false", "head.bias"},
      {"layer.head.innerproduct_conf.num_output=4", "head.bias"},
      {"updater.type=kAdaGrad", "another updater"}};
  for (const auto& [assignment, reason] : cases) {
    EXPECT_TRUE(Refused({assignment}, {"step7: ", reason, "resume with the run's resolved.conf"},
                        ExistingRun::kResume));
  }
  EXPECT_EQ(Fingerprint("run"), before);
}

TEST_F(RunFolder, UsersFilesInsideAStepFolderAreNeverTouched) {
  const Strings mine = {"run/checkpoint/step5/notes.txt", "run/checkpoint/step10/notes.txt"};
  for (const std::string& path : mine) WriteFile(path, path);
  TrainUntil(10, {"checkpoint_freq=5", "checkpoint_keep=1"});
  EXPECT_EQ(NamesIn("run/checkpoint/step5"), Strings{"notes.txt"});
  Resume();
  Train({}, {.folder = "plain"});
  EXPECT_EQ(WeightsOf("run/model.safetensors"), WeightsOf("plain/model.safetensors"));
  Train({}, {.existing = ExistingRun::kOverwrite});
  for (const std::string& path : mine) EXPECT_EQ(ReadFile(path), path);
}

TEST_F(RunFolder, CheckpointsThatWereAllToBeKeptSurviveAResumeWithoutThatWish) {
  Train({"checkpoint_freq=10"});
  Resume({"train_steps=21"});
  EXPECT_EQ(NamesIn("run/checkpoint"), (Strings{"step0", "step10", "step20", "step21"}));
  Resume({"train_steps=22", "checkpoint_keep=1"});
  EXPECT_EQ(NamesIn("run/checkpoint"), Strings{"step22"});
}

TEST_F(RunFolder, OverwriteRefusesToRemoveTheWeightsThatItStartsFrom) {
  Train();
  const auto before = Fingerprint("run");
  for (const std::string path : {"run", "run/best.safetensors", "run/checkpoint/step20"}) {
    EXPECT_TRUE(Refused({"checkpoint_path=" + path}, {"copy them first"}, ExistingRun::kOverwrite));
  }
  EXPECT_EQ(Fingerprint("run"), before);
}

TEST_F(RunFolder, ResumeSaysThatFirstWeightsAreNotLoaded) {
  Train({}, {.folder = "other"});
  TrainUntil(5);
  Resume({"checkpoint_path=other"});
  EXPECT_TRUE(Says(notices, {"first weights are not loaded"}));
}

TEST_F(RunFolder, AStopBeforeTheFirstStepKeepsOverwriteFromRemovingTheRun) {
  Train();
  const auto before = Fingerprint("run");
  const std::atomic<bool> stop = true;
  EXPECT_FALSE(Train({}, {.existing = ExistingRun::kOverwrite, .stop = &stop}).finished);
  EXPECT_EQ(Fingerprint("run"), before);
}

TEST_F(RunFolder, ResumeWithoutACheckpointKeepsTheBestModel) {
  TrainUntil(12, {"validate_freq=5"});
  const std::string best = ReadFile("run/best.safetensors");
  fs::remove_all("run/checkpoint");
  TrainUntil(1, {"validate_freq=5"}, ExistingRun::kResume);
  EXPECT_EQ(ReadFile("run/best.safetensors"), best);
}

TEST_F(RunFolder, ADamagedCheckpointDoesNotCountAmongThoseKept) {
  TrainUntil(5);
  TrainUntil(7, {}, ExistingRun::kResume);
  Damage("run/checkpoint/step7/model.safetensors");
  TrainUntil(9, {}, ExistingRun::kResume);
  EXPECT_TRUE(fs::exists("run/checkpoint/step5"));
}

TEST_F(RunFolder, ResumeNotesOtherDataAndAnotherThreadCount) {
  TrainUntil(5);
  Images("fewer", 40).WriteIdx("train");
  threads = 2;
  Resume({"resume_on_changed_data=true"});
  EXPECT_TRUE(
      Says(notices, {"50 training samples on cpu (1 thread)", "40 training samples on cpu (2"}));
}

}  // namespace
}  // namespace singa::test
