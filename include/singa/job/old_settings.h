#pragma once

// Internal: for the singa command.

#include <filesystem>
#include <string>
#include <vector>

#include "singa/core/export.h"

namespace singa::internal {

/// What the file that SINGA 0.3's `-singa_conf` names has to say. A plain value.
struct OldSettings {
  std::filesystem::path log_dir;  ///< Empty if it gives none.
  /// One for each field that has no effect.
  std::vector<std::string> notices;
};

/// Any thread may call it. Throws InputError with the line and column.
SINGA_API OldSettings ReadOldSettings(const std::filesystem::path& file);

}  // namespace singa::internal
