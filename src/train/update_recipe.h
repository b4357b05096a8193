#pragma once

#include <array>

#include "ops/update.h"
#include "singa/train/updater.h"
#include "train/schedule.h"

namespace singa {

/// What a job's `updater` block means, for an Updater and for a Server alike.
class UpdateRecipe {
 public:
  /// Throws FieldError within `proto`.
  UpdateRecipe(UpdaterProto proto, const StepRange& steps);

  const UpdaterProto& proto() const { return proto_; }
  const StepRange& steps() const { return steps_; }
  double learning_rate(int64_t step) const { return schedule_.At(step); }

  ops::UpdateSpec SpecFor(std::vector<ops::UpdateSegment> segments) const;
  /// What the rule's slots hold. Rules can take over each other's state where the names agree.
  std::array<const char*, 2> slot_names() const;
  /// For an update at the rate of `step`, to values that have had `earlier` ones.
  ops::UpdateClock ClockAt(int64_t step, int64_t earlier) const;

 private:
  UpdaterProto proto_;
  StepRange steps_;
  Schedule schedule_;
};

}  // namespace singa
