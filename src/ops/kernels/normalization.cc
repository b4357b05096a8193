#include "ops/kernels/normalization.h"

#include "ops/runtime/checks.h"

namespace singa::ops {

void RequireChannels(const Shape& input) {
  Require(input.rank() == 2 || input.rank() == 4,
          "the input {} is neither [batch, channels] nor [batch, channels, height, width]; a "
          "kReshape layer can make it so",
          input);
}

std::unique_ptr<BatchNormPlan> BatchNormPlan::Make(Device& device, const BatchNormSpec& spec) {
  RequireChannels(spec.input);
  return Counted(device.backend().PlanBatchNorm(spec));
}

std::unique_ptr<LrnPlan> LrnPlan::Make(Device& device, const LrnSpec& spec) {
  RequireChannels(spec.input);
  return Counted(device.backend().PlanLrn(spec));
}

}  // namespace singa::ops
