#include "ops/runtime/update.h"

#include "ops/runtime/checks.h"

namespace singa::ops {

UpdateBuffers UpdateTensors::addresses() const {
  return {.p = values.device_data(),
          .g = grads.device_data(),
          .h = slots.empty() ? nullptr : slots[0].device_data(),
          .u = slots.size() < 2 ? nullptr : slots[1].device_data(),
          .clock = static_cast<const UpdateClock*>(clock.address()),
          .squared_norm = squared_norm.device_data(),
          .halt = halt.device_data()};
}

std::unique_ptr<UpdatePlan> UpdatePlan::Make(Device& device, const UpdateSpec& spec) {
  return Counted(device.backend().PlanUpdate(spec));
}

void SquaredNorm(const Tensor& x, const Tensor& result) {
  RequireDense("a norm's operand", x, x.shape());
  RequireDense("a norm", result, {1});
  BackendOf(x, result).SquaredNorm(x, result);
}

}  // namespace singa::ops
