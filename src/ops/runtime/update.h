#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ops/runtime/plan.h"
#include "ops/runtime/update_rules.h"
#include "ops/runtime/used_rows.h"

namespace singa::ops {

/// One pass over flat buffers that clips, decays and updates every parameter.
struct UpdateSpec {
  UpdateRule rule;
  UpdateLimits limits;
  std::vector<UpdateSegment> segments;  ///< In ascending order.
  /// Empty, or for each segment null or the only rows whose gradient is not zero.
  std::vector<const UsedRows*> used_rows = {};
};

struct UpdateTensors {
  Tensor values, grads;
  std::span<const Tensor> slots;
  Tensor clock;  ///< Holds an UpdateClock.
  /// Float [1], of the whole gradient even where these buffers are a part of it. It is read only
  /// with clip_norm.
  Tensor squared_norm;
  /// Float [1]. Unless it is 0, nothing changes.
  Tensor halt;

  UpdateBuffers addresses() const;
};

class UpdatePlan : public Plan {
 public:
  static std::unique_ptr<UpdatePlan> Make(Device& device, const UpdateSpec& spec);

  virtual void Run(const UpdateTensors& tensors) = 0;
};

/// result[0] = the sum of x^2 over a row-major x, accumulated in double precision.
void SquaredNorm(const Tensor& x, const Tensor& result);

}  // namespace singa::ops
