#pragma once

#include <string>
#include <vector>

#include "net/partition/plan.h"
#include "singa/job/job.h"

namespace singa {

/// What the user should know about the way in which the training net is shared.
std::vector<std::string> NoticesOnPartitioning(const Job& job, const NeuralNet& train_net);

/// For a worker that needs more memory than it may have: its largest layer, and what would help.
/// `plan` may be null.
std::string AdviceOnMemory(const JobProto& job, const PartitionPlan* plan, int worker);

}  // namespace singa
