#pragma once

#include <string>
#include <vector>

#include "ops/runtime/update.h"
#include "singa/train/updater.h"
#include "train/update/learning_rate.h"

namespace singa {

/// What a job's `updater` block means, for an Updater and for a Server alike.
class UpdateRecipe {
 public:
  /// Throws FieldError within `proto`.
  UpdateRecipe(UpdaterProto proto, const StepRange& steps);

  const UpdaterProto& proto() const { return proto_; }
  const StepRange& steps() const { return steps_; }
  double learning_rate(int64_t step) const { return schedule_.At(step); }

  /// Whether the rule can work on slices of parameters.
  bool elementwise() const { return elementwise_; }
  /// `params` are those of the segments, or empty if these are slices.
  std::unique_ptr<ops::UpdatePlan> Plan(const std::shared_ptr<Device>& device,
                                        std::vector<ops::UpdateSegment> segments,
                                        std::vector<const Param*> params = {},
                                        std::vector<const ops::UsedRows*> used_rows = {}) const;
  /// What the rule's slots hold. Rules can take over each other's state where the names agree.
  const std::vector<std::string>& slot_names() const { return slot_names_; }
  /// For an update at the rate of `step`, to values that have had `earlier` ones.
  ops::UpdateClock ClockAt(int64_t step, int64_t earlier) const;

 private:
  UpdaterProto proto_;
  StepRange steps_;
  LearningRate schedule_;
  std::vector<std::string> slot_names_;
  bool elementwise_ = true;
};

}  // namespace singa
