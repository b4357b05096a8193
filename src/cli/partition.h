#pragma once

// What `singa check` says of a group with several workers.

#include <filesystem>
#include <string>

#include "cli/format.h"
#include "singa/job/inspect.h"

namespace singa::cli {

Json ToJson(const PartitionSummary& partition);
void Print(const PartitionSummary& partition);

/// Throws InputError rather than replace a file that is no graph.
void WriteGraph(const std::filesystem::path& file, const std::string& graph);

}  // namespace singa::cli
