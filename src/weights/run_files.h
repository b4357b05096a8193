#pragma once

// The names within a run folder through which its models are found.

#include <string_view>
#include <vector>

#include "io/file.h"

namespace singa {

inline constexpr const char* kModelFileName = "model.safetensors";
inline constexpr const char* kBestModelFileName = "best.safetensors";
inline constexpr const char* kResolvedJobName = "resolved.conf";
inline constexpr std::string_view kReplacedStem = "replaced-";

/// Returns the runs that --overwrite has moved aside within a run folder, the latest last.
std::vector<io::Path> ReplacedRunsIn(const io::Path& folder);

}  // namespace singa
