#pragma once

#include <memory>

#include "singa/tools/progress.h"

namespace singa::cli {

/// Shows progress on stderr: on a terminal with a bar under the lines, and otherwise without.
std::shared_ptr<ProgressDisplay> StderrDisplay();

}  // namespace singa::cli
