#pragma once

#include "train/exchange/group_exchange.h"

namespace singa {

/// Every worker ends a step with the sum of the group's gradients, and makes the same update. The
/// flat gradient is cut into buckets, each of which is summed while backward goes on.
std::unique_ptr<ParamExchange> MakeAllReduce(const GroupExchange::Context& context);

/// ParamExchange::Agree for the one group of a job without servers.
Wishes AgreeByVote(comm::WorkerGroup& group, Wishes own);

}  // namespace singa
