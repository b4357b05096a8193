#include "ops/update.h"

#include "ops/backend.h"

namespace singa::ops {

int UpdateSpec::slots() const {
  return std::visit([]<typename Rule>(const Rule&) { return Rule::kSlots; }, rule);
}

std::unique_ptr<UpdatePlan> UpdatePlan::Make(Device& device, const UpdateSpec& spec) {
  return device.backend().PlanUpdate(spec);
}

void SquaredNorm(const Tensor& x, const Tensor& result) {
  RequireDense("a norm's operand", x, x.shape());
  RequireDense("a norm", result, {1});
  BackendOf(x, result).SquaredNorm(x, result);
}

}  // namespace singa::ops
