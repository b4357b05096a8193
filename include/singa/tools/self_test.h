#pragma once

// Internal: for the singa command.

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "singa/core/device.h"
#include "singa/core/export.h"

namespace singa::internal {

struct SelfTestOptions {
  /// One of AllocationMode::LocalDevices. The CPU is spared the checks that only a GPU needs.
  std::string device = {};
  /// Leaves out the large shapes.
  bool quick = false;
  /// A group, or "GROUP:TEXT" for those of its checks whose name contains TEXT. Empty means all.
  std::string only = {};
};

struct SelfTestCheck {
  std::string group;  ///< "ops", "fusion", "replay" or "training".
  std::string name;
  Precision precision = Precision::kFloat32;
  double limit = 0;  ///< The largest error that passes.
};

struct SelfTestResult {
  bool passed = false;
  /// The largest difference in any tensor, over the largest magnitude that was expected in that
  /// tensor. Nothing if the check did not get as far, or if a NaN or a stray write spoilt it.
  std::optional<double> error = {};
  /// For a failure, which tensor it was in and what happened.
  std::string fault = {};
};

/// Checks that a device computes what the plain code does on one CPU thread. For one thread.
///
/// A fault on a GPU can spoil the rest of its process, so `singa devices --self-test` runs the
/// checks in child processes.
class SINGA_API SelfTest {
 public:
  /// Opens no device. Throws InputError if `only` selects nothing.
  explicit SelfTest(const SelfTestOptions& options);
  SelfTest(const SelfTest&) = delete;
  SelfTest& operator=(const SelfTest&) = delete;
  ~SelfTest();

  /// Group by group. The same options always give the same list.
  std::span<const SelfTestCheck> checks() const;
  /// Runs one of them. Whatever it throws is reported as its fault.
  SelfTestResult Run(size_t index);
  /// Whether the device opens and answers, which it may not after a failed check.
  bool DeviceWorks();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace singa::internal
