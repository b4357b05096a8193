#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "cluster/cluster_job.h"
#include "core/random.h"
#include "singa/job/model.h"

namespace singa::test {

/// Runs the commands on tables.
class TableFlow : public ClusterJob {
 protected:
  using Json = nlohmann::json;

  static void Save(const std::string& file, const std::string& header, int rows,
                   const std::function<std::string(int)>& row) {
    std::string text = header + "\n";
    for (int i = 0; i < rows; ++i) text += row(i) + "\n";
    WriteFile(file, text);
  }

  static std::string Run(const std::string& command) {
    const Outcome outcome = Singa(command);
    EXPECT_TRUE(Ended(outcome, 0)) << command;
    return outcome.out;
  }

  static Outcome TryInit(const std::string& options) {
    fs::remove("t.conf");
    return Singa("init -o t.conf --data " + options);
  }

  /// Returns what `init` has said. The run is in "run", and a test needs only a part of its steps.
  static std::string InitAndTrain(const std::string& options, int steps = 150) {
    const Outcome outcome = TryInit(options);
    EXPECT_TRUE(Ended(outcome, 0)) << options;
    Run(fmt::format(
        "train t.conf -o run --overwrite --threads 1 --set train_steps={} --set validate_freq=25 "
        "--set validate_after=25 --set updater.learning_rate.cosine_conf.cycles=1",
        steps));
    return outcome.out;
  }

  static double Tested(const std::string& metric, const std::string& data = "") {
    return Model::Load("run").Test(data).Find(metric).value_or(NAN);
  }
};

}  // namespace singa::test
