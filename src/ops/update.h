#pragma once

#include <cmath>
#include <memory>
#include <span>
#include <vector>

#include "ops/plan.h"
#include "ops/update_rules.h"

namespace singa::ops {

/// One pass over flat buffers that clips, decays and updates every parameter.
struct UpdateSpec {
  /// One parameter's place in the buffers.
  struct Segment {
    int64_t begin = 0;
    int64_t end = 0;
    float rate_scale = 1;
    float decay = 0;
  };

  UpdateRule rule;
  std::vector<Segment> segments;  ///< In ascending order.
  /// Shrinks values by rate * decay, instead of adding decay * value to the gradient.
  bool decoupled_decay = false;
  float clip_norm = 0;  ///< 0 means none. Applied before the clamp.
  float clamp_low = -INFINITY;
  float clamp_high = INFINITY;

  /// The number of state buffers that the rule needs.
  int slots() const;
};

class UpdatePlan : public Plan {
 public:
  static std::unique_ptr<UpdatePlan> Make(Device& device, const UpdateSpec& spec);

  /// `clock` holds an UpdateClock. `squared_norm` is float [1], of the whole gradient even where
  /// these buffers are a part of it, and is read only with clip_norm.
  virtual void Run(const Tensor& values, const Tensor& grads, std::span<const Tensor> slots,
                   const Tensor& clock, const Tensor& squared_norm) = 0;
};

/// result[0] = the sum of x^2 over a row-major x, accumulated in double precision.
void SquaredNorm(const Tensor& x, const Tensor& result);

}  // namespace singa::ops
