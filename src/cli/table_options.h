#pragma once

// The options that are about tables.

#include <CLI/CLI.hpp>

#include "singa/tools/init.h"

namespace singa::cli {

/// Adds an option that takes names between commas.
void AddColumnsOption(CLI::App& app, const char* name, std::vector<std::string>& columns,
                      const char* help);
/// Adds those that decide what a file leaves open.
void AddTableOptions(CLI::App& app, TableOptions& options);
/// Adds those by which `singa init` is told what the columns are for.
void AddRoleOptions(CLI::App& app, InitOptions& options);

}  // namespace singa::cli
