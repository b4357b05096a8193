#pragma once

#include <memory>
#include <span>

#include "ops/runtime/update.h"
#include "singa/net/param.h"
#include "singa/train/update_rule.h"

namespace singa {

/// A plan that calls a user's rule for each segment of `spec`, whose own rule is not used. `params`
/// are those of the segments, or empty if these are slices.
std::unique_ptr<ops::UpdatePlan> PlanUserUpdate(std::unique_ptr<UpdateRule> user_rule,
                                                const std::shared_ptr<Device>& device,
                                                ops::UpdateSpec spec,
                                                std::vector<const Param*> params);

}  // namespace singa
