#pragma once

#include "train/exchange/group_exchange.h"

namespace singa {

/// For parameters with a ParamShards. Each worker gets the sum of its own part of the gradients,
/// updates that part of the values, and gives it to the others.
std::unique_ptr<ParamExchange> MakeShardedExchange(const GroupExchange::Context& context);

}  // namespace singa
