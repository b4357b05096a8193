#pragma once

// One side of a comparison: it makes the tensors that a check works on, and keeps the results.

#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/check.h"
#include "ops/runtime/plan.h"
#include "singa/core/tensor.h"

namespace singa::self_test {

inline constexpr std::array kLayouts = {Layout::kRowMajor, Layout::kChannelsLast};
inline constexpr std::array kWrites = {Write::kOverwrite, Write::kAdd};

const char* NameOf(Layout layout);
const char* NameOf(Write write);

struct Range {
  float low = -1;
  float high = 1;
};

/// How a tensor lies in memory.
struct Form {
  Layout layout = Layout::kRowMajor;
  bool wide = false;        ///< It is float32 even in bf16.
  bool misaligned = false;  ///< It starts one element after an aligned address.
};

struct Observation {
  std::string name;
  Shape shape;
  std::vector<float> values;  ///< In row-major order.
};
using Observations = std::vector<Observation>;

class Trial {
 public:
  using Body = std::function<void(Trial&)>;

  /// Runs `body` on a WorkerThread of the device, and returns what it kept. `precision` is that of
  /// the check, which the CPU does not compute in. Throws Error, saying how far the body had come,
  /// also if it wrote outside one of the trial's tensors.
  static Observations Run(const std::shared_ptr<Device>& device, Precision precision,
                          const Body& body);

  const std::shared_ptr<Device>& device() const { return device_; }

  /// Names the part of the check that follows, for messages.
  template <typename... Args>
  void Begin(fmt::format_string<Args...> format, Args&&... args) {
    RequireIntactGuards();
    part_ = fmt::format(format, std::forward<Args>(args)...);
  }

  /// Uniform values that `name` fixes. In bf16 they are exact in that type.
  std::vector<float> Values(const std::string& name, int64_t count, Range range = {}) const;
  /// A tensor between two guards, which are looked at when the part ends.
  Tensor Upload(const std::string& name, const Shape& shape, const std::vector<float>& values,
                Form form = {});
  Tensor Input(const std::string& name, const Shape& shape, Form form = {}, Range range = {});
  /// It holds NaN if it is to be overwritten.
  Sink Output(const std::string& name, const Shape& shape, Write write = Write::kOverwrite,
              Form form = {});
  Workspace WorkspaceFor(const ops::Plan& plan) const;

  void Keep(const std::string& name, const Tensor& tensor);
  void Keep(const std::string& name, const Shape& shape, std::vector<float> values);

 private:
  struct Guarded {
    std::string name;
    Tensor before, after;
  };

  Trial(std::shared_ptr<Device> device, Precision precision)
      : device_(std::move(device)), precision_(precision) {}

  void RequireIntactGuards();

  std::shared_ptr<Device> device_;
  Precision precision_;
  std::string part_;
  std::vector<Guarded> guarded_;
  Observations kept_;
};

/// The worst place in a comparison.
struct Difference {
  double error = 0;  ///< As limits.h defines it. Infinite for a misplaced NaN.
  std::string where = {};
};

/// Only with `nans` may NaN be expected, and then some must be. Otherwise two sides that both left
/// an output unwritten would agree.
Difference Compare(const Observations& actual, const Observations& expected, bool nans = false);

}  // namespace singa::self_test
