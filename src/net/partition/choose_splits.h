#pragma once

#include "net/partition/cost.h"

namespace singa {

/// The plan that the fields of `net` ask for. With auto_partition, it is the fastest that the cost
/// model finds within the memory limit, or else the smallest. `training` is as for PartitionPlan.
/// Throws FieldError within `net`.
std::shared_ptr<const PartitionPlan> ChooseSplits(const NetProto& net,
                                                  const std::shared_ptr<const ShapeOnlyNet>& shapes,
                                                  int workers, const CostBasis& basis,
                                                  const PartitionPlan* training = nullptr);

}  // namespace singa
