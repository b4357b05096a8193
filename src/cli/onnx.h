#pragma once

#include "cli/commands.h"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own.
class App;
}

namespace singa::cli {

/// Adds `import` and `export`. The one that is chosen sets `command`.
void AddOnnxCommands(CLI::App& app, Arguments& arguments, int (*&command)(const Arguments&));

}  // namespace singa::cli
