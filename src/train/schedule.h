#pragma once

#include <cstdint>

#include "singa/job.pb.h"

namespace singa {

/// The learning rate as a function of the step.
class Schedule {
 public:
  /// Throws FieldError, within `proto`, if the type lacks a setting that it needs.
  Schedule(LRGenProto proto, int64_t warmup_steps, int64_t train_steps);

  double At(int64_t step) const;

 private:
  double WithoutWarmup(int64_t step) const;

  LRGenProto proto_;
  int64_t warmup_steps_;
  int64_t cosine_end_;
};

}  // namespace singa
