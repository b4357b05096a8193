#pragma once

#include "support/command.h"
#include "support/gpus.h"
#include "support/tiny_job.h"

namespace singa::test {

/// The tiny job with 10 steps of clipped SGD on batches of 10, which three workers cannot share
/// evenly. Each test ends by checking that it has left no process and no socket behind.
class ClusterJob : public TinyJob {
 protected:
  ClusterJob();
  void TearDown() override;

  /// Runs `singa train` on one thread per worker. `cluster` is the text of the job's block.
  static Outcome Cli(const std::string& folder, const std::string& cluster,
                     const std::string& more = "", const Launch& launch = {});
  static Strings Words(const std::string& folder, const std::string& cluster,
                       const std::string& more = "");
  /// The same as several tasks of srun's, of which the first `started` do start.
  static std::vector<Outcome> Srun(int tasks, int started, const Strings& words);
  static Launch WithFaults(const std::string& faults) { return {{"SINGA_FAULTS=" + faults}}; }
  static Launch Mpirun(int ranks, const Strings& environment = {});
  static bool HasMpi();

  /// How far a run's model is from that in "one", as a share of how far that is from the first
  /// weights. Parameters and running statistics each count by themselves, and the worse is taken.
  double Drift(const std::string& folder, const Strings& overrides = {});

  /// The ids of the other processes that work in this folder.
  static std::vector<pid_t> Leftovers();

 private:
  fs::path temporary_;
  ScopedVariable temporary_variable_;
};

/// Whether a command ended with that status, and its stderr has all the parts.
testing::AssertionResult Ended(const Outcome& outcome, int status, const Strings& parts = {});

}  // namespace singa::test
