#pragma once

#include "singa/job/driver.h"
#include "support/assertions.h"

namespace singa::test {

/// Noisy grey images of 6 by 6. The class, 0 to 2, is the pair of rows that is a little brighter.
struct Images {
  static constexpr int kPixels = 36;

  /// The name fixes the content.
  Images(const std::string& name, uint32_t count);

  /// Writes <stem>-images and <stem>-labels.
  void WriteIdx(const std::string& stem) const;
  std::string ToKv() const;
  std::vector<float> ToFloats() const;

  std::string pixels, labels;
};

/// Runs in a scratch folder that holds job.conf and its 50 training, 20 validation and 30 test
/// images. The job's 20 steps of 8 samples use shuffling, batch norm, dropout, Adam and a schedule.
class TinyJob : public testing::Test {
 protected:
  TinyJob();

  static Job Read(const Strings& overrides = {});
  /// Changes the first `from` in job.conf.
  static void Edit(const std::string& from, const std::string& to);
  /// Where `text` first is in job.conf, as in "job.conf:3:1: ".
  static std::string PlaceOf(const std::string& text);

  /// The folder is "run" unless the options name one. Notices replace `notices`.
  RunResult Train(const Strings& overrides = {}, RunOptions options = {});
  /// Asks the run in "run" to stop once `step` steps are done.
  RunResult TrainUntil(int64_t step, const Strings& overrides = {},
                       ExistingRun existing = ExistingRun::kRefuse);
  RunResult Resume(const Strings& overrides = {});
  /// Whether training is refused with a message that has all the parts.
  testing::AssertionResult Refused(const Strings& overrides, const Strings& parts,
                                   ExistingRun existing = ExistingRun::kRefuse);

  /// The bytes of each tensor of a model, by name.
  static std::map<std::string, std::string> WeightsOf(const fs::path& model);
  /// Each line of run/metrics.jsonl as its phase and step, as in "train 0, val 5".
  static std::string Reports();

  std::string notices;  ///< One to a line.
  std::string device = "cpu";
  int threads = 1;
  int workers = 0;

 private:
  ScratchFolder folder_;
};

/// A metric of a report that must have it.
double MetricOf(const std::optional<Report>& report, const std::string& name);

}  // namespace singa::test
