#pragma once

#include <atomic>

#include "train/exchange/group_exchange.h"
#include "train/exchange/topology.h"

namespace singa {

/// The version of each slice in values that several workers compute on without locks.
struct SharedVersions {
  std::vector<std::atomic<int64_t>> of_slice;
};

/// Gradients go to the servers a slice at a time, and values come back. A layer waits only for its
/// own. `socket` is the worker's for parameters, and `shared` is null if its values are its own.
std::unique_ptr<ParamExchange> MakeServerExchange(const GroupExchange::Context& context,
                                                  const Topology& topology, Dealer socket,
                                                  std::shared_ptr<SharedVersions> shared);

}  // namespace singa
