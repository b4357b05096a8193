#pragma once

// The GPUs of the tests. Where the CUDA module is built, it is also linked to the simulator in
// test/simulator, and the device "simulated:N" is one of that module's GPUs.
//
// A test gets a GPU only by naming it: SINGA_DEVICE is "cpu" in both test programs.

#include <optional>
#include <string>

#include "simulator/counters.h"

namespace singa::test {

/// Why that device cannot be had here, or nothing if it can.
std::optional<std::string> WhyUnavailable(const std::string& device);

#define SINGA_NEED_DEVICE(name) \
  if (const auto reason = singa::test::WhyUnavailable(name)) GTEST_SKIP() << *reason

/// The path of a module in the build, such as "simulated_cuda". Empty without CUDA.
std::string ModulePath(const std::string& name);

/// What a module has asked of its simulator so far.
simulator::Counters SimulatorCounters(const std::string& module = "simulated_cuda");

/// Sets an environment variable, or with null removes it, for a scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

}  // namespace singa::test
