#pragma once

#include <gtest/gtest.h>

#include "singa/job/driver.h"
#include "support/assertions.h"

namespace singa::test {

/// Runs in a scratch folder with the jobs of test/job/old, and data for them that has three
/// classes.
class OldJobs : public testing::Test {
 protected:
  OldJobs();

  /// Into its workspace, whatever that holds. Its reports replace `reports`.
  RunResult Train(const std::string& name, const Strings& overrides = {}, int workers = 0);
  /// The first or the last test's, or without tests, of training.
  double First(const std::string& metric) const;
  double Last(const std::string& metric) const;

  std::vector<Report> reports;
  std::string notices;

 private:
  std::vector<double> Curve(const std::string& metric) const;

  ScratchFolder folder_;
};

}  // namespace singa::test
