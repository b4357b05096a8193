#pragma once

// Compares the gradients that layers compute with finite differences of their outputs, one layer at
// a time, in float32, and with the parameters moved a little from their first values. Any thread
// may call. A wrong gradient is a finding in the report, while a bad job or layer throws
// InputError. A layer that uses Detach on purpose differs, and is reported.

#include <cstdint>
#include <string>
#include <vector>

#include "singa/core/device.h"
#include "singa/core/export.h"
#include "singa/core/shape.h"
#include "singa/job/job.h"

namespace singa {

struct GradientCheckOptions {
  DeviceOptions device = {};
  /// How many rows of its own training data a job is checked on.
  int64_t batch_size = 4;
  /// How many elements of each tensor are moved by themselves. All are also moved at once.
  int probes = 12;
  /// The error that is allowed, as a share of the gradient.
  double tolerance = 0.01;
};

/// About the gradient of one input or parameter of one layer.
struct GradientFinding {
  enum class Verdict : uint8_t {
    kRight,
    kWrong,
    kUndecided,  ///< Kinks, rounding or the layer's own randomness were in the way.
  };

  std::string layer, type;
  std::string tensor;  ///< Such as "input 0" or "weight".
  Verdict verdict = Verdict::kUndecided;
  std::string detail;  ///< What was seen, unless it is right.
};

struct SINGA_API GradientReport {
  std::vector<GradientFinding> findings;

  /// One that is wrong, or else one of a layer of which none could be decided, or null.
  const GradientFinding* FindFailure() const;
  bool passed() const { return !findings.empty() && FindFailure() == nullptr; }
  /// A line for each finding that is not right, and a count.
  std::string ToString() const;
};

/// Checks every gradient that training the job would use.
SINGA_API GradientReport CheckGradients(const Job& job, const GradientCheckOptions& options = {});

/// A source of a layer that is checked by itself. The first axis of each is the same batch.
struct CheckInput {
  Shape shape;
  std::vector<float> values = {};  ///< Empty means random ones between -1 and 1.
  std::vector<float> labels = {};  ///< For a loss to find.
};

/// For a test: checks one layer, described as in a job, such as "user_type: 'Swish'".
SINGA_API GradientReport CheckLayerGradients(const std::string& description,
                                             const std::vector<CheckInput>& inputs,
                                             const GradientCheckOptions& options = {});

}  // namespace singa
