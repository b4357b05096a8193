#pragma once

#include <cstdint>
#include <memory>

#include "singa/job.pb.h"
#include "singa/train/update_rule.h"

namespace singa {

/// The learning rate as a function of the step.
class LearningRate {
 public:
  /// Throws FieldError, within `proto`, if the type lacks a setting that it needs.
  LearningRate(LRGenProto proto, const StepRange& steps);

  double At(int64_t step) const;

 private:
  double WithoutWarmup(int64_t step) const;

  LRGenProto proto_;
  StepRange steps_;
  std::shared_ptr<const Schedule> user_;
  int64_t cosine_end_;
};

}  // namespace singa
