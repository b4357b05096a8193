#pragma once

// What `singa check` says of a group with several workers.

#include "cli/format.h"
#include "singa/job/inspect.h"

namespace singa::cli {

Json ToJson(const PartitionSummary& partition);
void Print(const PartitionSummary& partition);

}  // namespace singa::cli
