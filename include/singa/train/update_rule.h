#pragma once

// Updaters and learning-rate schedules of your own. Register the class, and name it in the
// `user_type` of the job's `updater` or `learning_rate`. singa owns the instances, has several if
// there are several workers or servers, and calls each from one thread at a time. What a member
// throws ends the run.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "singa/core/configurable.h"
#include "singa/core/export.h"
#include "singa/core/tensor.h"

namespace singa {

/// The steps that a run covers, which the learning rate is laid over.
struct StepRange {
  int64_t first = 0;
  int64_t end = 0;
  int64_t warmup = 0;
};

/// How a parameter moves. It runs on any device, but keeps a GPU from replaying the step.
class SINGA_API UpdateRule : public Configurable {
 public:
  static constexpr Extension kExtends = Extension::kUpdater;

  /// The tensors have one shape and layout.
  struct Step {
    Tensor value;
    Tensor grad;  ///< Already clipped, and with weight decay added.
    /// One for each of state_names(), zero at first. Only these are checkpointed.
    std::span<const Tensor> state;
    float rate;     ///< With the parameter's lr_scale.
    int64_t count;  ///< 1 for the first update.
  };

  virtual std::vector<std::string> state_names() const { return {}; }
  /// Whether each element moves by itself. Parameter servers need that, as they hold flat slices.
  virtual bool elementwise() const { return false; }
  /// Stores the new value and state.
  virtual void Update(const Step& step) = 0;
};

class SINGA_API Schedule : public Configurable {
 public:
  static constexpr Extension kExtends = Extension::kSchedule;

  /// Must be finite, not negative, and depend on the arguments alone. singa adds the warm-up.
  virtual double Rate(double base_lr, int64_t step, const StepRange& steps) const = 0;
};

}  // namespace singa
