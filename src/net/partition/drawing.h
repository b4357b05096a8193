#pragma once

#include <string>

#include "net/partition/plan.h"

namespace singa {

/// In Graphviz's language, with a box for each of the first workers.
std::string DrawPlan(const PartitionPlan& plan);

}  // namespace singa
