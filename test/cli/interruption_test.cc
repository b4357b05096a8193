// However a run is ended, resuming it gives the bits of one that was left alone.

#include <fmt/core.h>

#include <csignal>
#include <optional>

#include "singa/tools/run_report.h"
#include "support/command.h"
#include "support/tiny_job.h"

namespace singa::test {
namespace {

using Interruption = TinyJob;

Outcome TrainInto(const std::string& folder, const std::string& more, const Launch& launch = {}) {
  return Singa(fmt::format("train job.conf --threads 1 --out {} {}", folder, more), launch);
}

TEST_F(Interruption, SignalSavesACheckpointAndSetsTheExitStatus) {
  Edit("train_steps: 20", "train_steps: 1000000000");
  std::signal(SIGHUP, SIG_DFL);  // Under nohup, the command would inherit its being ignored.
  for (const auto& [signal, status] :
       {std::pair(SIGTERM, 75), {SIGUSR1, 75}, {SIGHUP, 75}, {SIGINT, 130}}) {
    SCOPED_TRACE(signal);
    Command train("train job.conf --threads 1 --out run --overwrite --json");
    ASSERT_TRUE(train.WaitFor("Train @ step 8 "));
    EXPECT_EQ(TrainInto("run", "--overwrite").status, 2) << "the folder is locked";
    train.Signal(signal);
    const Outcome stopped = train.Finish();
    EXPECT_EQ(stopped.status, status);
    EXPECT_TRUE(Says(stopped.out, {"\"finished\":false"}));
    const std::string before_step = "Stopped at step ";
    ASSERT_TRUE(Says(stopped.err, {before_step, "--resume"}));
    const int step =
        std::stoi(stopped.err.substr(stopped.err.find(before_step) + before_step.size()));

    const std::string length = fmt::format("--set train_steps={}", step + 9);
    EXPECT_TRUE(Says(TrainInto("run", length + " --resume").err,
                     {fmt::format("resuming at step {}\n", step)}));
    TrainInto("whole", length + " --overwrite");
    EXPECT_TRUE(SameResults("run", "whole"));
  }
}

TEST_F(Interruption, DiskThatFillsDuringASaveLeavesThePreviousCheckpoint) {
  Edit("seed: 7", "checkpoint_freq: 5 checkpoint_keep: 1 disp_after: 99");
  Edit("num_filters: 4", "num_filters: 32");
  Train({}, {.folder = "whole"});
  TrainUntil(7);
  const auto saved = Fingerprint("run/checkpoint");
  const auto model_bytes = fs::file_size("run/checkpoint/step7/model.safetensors");
  // The updater's state is the larger file, so the second limit lets the model through.
  for (const auto& [limit, file] :
       {std::pair(model_bytes / 2, "model"), {model_bytes + 64, "updater"}}) {
    const Outcome full = TrainInto("run", "--resume", {.file_size_limit = limit});
    EXPECT_EQ(full.status, 1);
    EXPECT_TRUE(Says(full.err, {"step10", file, "cannot write"}));
    EXPECT_EQ(Fingerprint("run/checkpoint"), saved);
  }
  EXPECT_TRUE(Says(TrainInto("run", "--resume").err, {"resuming at step 7"}));
  EXPECT_TRUE(SameResults("run", "whole"));
}

/// Its run has validations, tests, reports, three checkpoints and two prunings.
class Sigkill : public TinyJob {
 protected:
  Sigkill() {
    Edit("train_steps: 20", R"(train_steps: 9 validate_freq: 3 test_freq: 5
                               checkpoint_after: 3 checkpoint_freq: 4 checkpoint_keep: 1)");
    Train({}, {.folder = "whole"});
  }

  /// Whether the run was killed, which it is unless it ends before that file-changing call.
  static bool KilledAt(int call, const std::string& options) {
    const Outcome outcome = TrainInto(
        "run", options, {{"LD_PRELOAD=" SINGA_FAULT_MODULE, fmt::format("KILL_AT_CALL={}", call)}});
    if (outcome.status != -SIGKILL) {
      EXPECT_EQ(outcome.status, 0) << outcome.err;
    }
    EXPECT_FALSE(Says(outcome.err, {"damaged"}));
    return outcome.status == -SIGKILL;
  }

  /// Every file must be as in the uninterrupted run, with none left over.
  static void ExpectWholeRun() {
    EXPECT_TRUE(SameResults("run", "whole"));
    EXPECT_EQ(RepeatableFingerprint("run"), RepeatableFingerprint("whole"));
  }
};

TEST_F(Sigkill, AtEveryFileChangingCallResumesToTheSameBits) {
  int call = 1;
  for (; KilledAt(call, "") && !HasFailure(); ++call) {
    SCOPED_TRACE(fmt::format("killed at call {}", call));
    ASSERT_FALSE(KilledAt(0, "--resume"));
    ExpectWholeRun();
    fs::remove_all("run");
  }
  EXPECT_GT(call, 100);
  ExpectWholeRun();
}

TEST_F(Sigkill, AgainAndAgainWhileResumingGivesTheSameBits) {
  // Each attempt may make one more call than the last, so the run gets there in the end.
  int call = 1;
  while (KilledAt(call, "--resume") && !HasFailure()) ++call;
  EXPECT_GT(call, 20);
  ExpectWholeRun();
}

TEST_F(Sigkill, WhileOverwritingLeavesARunThatResumes) {
  // The old run is gone once the new one has begun its metrics.
  int call = 1;
  for (bool begun = false; !begun && !HasFailure(); ++call) {
    SCOPED_TRACE(fmt::format("killed at call {}", call));
    fs::remove_all("run");
    fs::copy("whole", "run", fs::copy_options::recursive);
    ASSERT_TRUE(KilledAt(call, "--overwrite"));
    begun = fs::exists("run/metrics.jsonl") &&
            ReadFile("run/metrics.jsonl") != ReadFile("whole/metrics.jsonl");
    ASSERT_FALSE(KilledAt(0, "--resume"));
    ExpectWholeRun();
  }
  EXPECT_GT(call, 10);
}

class FullDisk : public Sigkill {
 protected:
  /// Whether the command came to that call. It must then have failed, and said where and why. Only
  /// a log is not worth a run.
  static bool FailedAt(const char* fault, int call, const std::string& command) {
    const Outcome outcome =
        Singa(command, {{"LD_PRELOAD=" SINGA_FAULT_MODULE, fmt::format("{}={}", fault, call)}});
    const bool struck = outcome.err.find("[the disk is full]") != std::string::npos;
    if (outcome.status == 0 && Says(outcome.err, {"Could not create log file: No space"}))
      return struck;
    const int failure = Says(outcome.err, {"the run folder must be writable"}) ? 2 : 1;
    EXPECT_EQ(outcome.status, struck ? failure : 0) << outcome.err;
    EXPECT_TRUE(!struck || Says(outcome.err, {": cannot ", "No space left on device"}))
        << outcome.err;
    return struck;
  }

  static void ExpectEveryCallToResume(const char* fault) {
    int call = 1;
    for (; FailedAt(fault, call, "train job.conf --threads 1 --out run") && !HasFailure(); ++call) {
      SCOPED_TRACE(fmt::format("full at call {}", call));
      ASSERT_FALSE(KilledAt(0, "--resume"));
      ExpectWholeRun();
      fs::remove_all("run");
    }
    EXPECT_GT(call, 80);
  }

  /// Each fault must leave `file` as it was, or whole.
  static void ExpectWrittenWhole(const std::string& command, const std::string& file,
                                 const std::optional<std::string>& before) {
    SCOPED_TRACE(command);
    const auto content = [&] {
      return fs::exists(file) ? std::optional(ReadFile(file)) : std::nullopt;
    };
    ASSERT_EQ(Singa(command).status, 0);
    const std::string whole = ReadFile(file);
    int call = 0;
    for (bool struck = true; struck && !HasFailure();) {
      ++call;
      for (const bool kill : {true, false}) {
        fs::remove(file);
        if (before) WriteFile(file, *before);
        if (kill) {
          Singa(command,
                {{"LD_PRELOAD=" SINGA_FAULT_MODULE, fmt::format("KILL_AT_CALL={}", call)}});
        } else {
          struck = FailedAt("FULL_FROM_CALL", call, command);
        }
        EXPECT_TRUE(content() == before || content() == whole) << "at call " << call;
      }
    }
    EXPECT_GT(call, 4);
    EXPECT_EQ(content(), whole);
  }
};

TEST_F(FullDisk, ForAnyOneCallStopsARunThatResumes) { ExpectEveryCallToResume("FULL_AT_CALL"); }
TEST_F(FullDisk, FromAnyCallOnStopsARunThatResumes) { ExpectEveryCallToResume("FULL_FROM_CALL"); }

TEST_F(FullDisk, OrACrashLeavesNoHalfOfACommandsFile) {
  std::string table = "size,y\n";
  for (int x = 0; x < 40; ++x) table += fmt::format("{},{}.5\n", x % 7, 3 * x);
  WriteFile("table.csv", table);
  ExpectWrittenWhole("init --data table.csv --target y -o new.conf", "new.conf", std::nullopt);
  ExpectWrittenWhole("report whole -o page.html", "page.html",
                     std::string(internal::kRunReportOpening));
  ExpectWrittenWhole("check job.conf --graph net.dot", "net.dot", "digraph old {}");
  ExpectWrittenWhole("export whole -o net.onnx", "net.onnx", std::nullopt);
}

TEST_F(Interruption, TrainingEndsWhenOpenMpWouldGrantFewerThreads) {
  const std::string train =
      "train job.conf --threads 3 --overwrite --set layer.conv.convolution_conf.num_filters=8 "
      "--out ";
  const Outcome limited = Singa(train + "limited", {.environment = {"OMP_THREAD_LIMIT=1"}});
  EXPECT_EQ(limited.status, 0);
  EXPECT_TRUE(Says(limited.err, {"cpu (1 thread)"}));
  EXPECT_EQ(Singa(train + "dynamic", {.environment = {"OMP_DYNAMIC=true"}}).status, 0);
  Singa(train + "plain");
  EXPECT_TRUE(SameResults("dynamic", "plain"));
}

}  // namespace
}  // namespace singa::test
