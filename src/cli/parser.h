#pragma once

#include "cli/commands.h"

namespace singa::cli {

/// Runs the command that the words name, with its options on top of `defaults`, and returns the
/// exit status. Throws InputError for a bad command line.
int RunCommandLine(int argc, char** argv, Arguments defaults);

}  // namespace singa::cli
