#pragma once

#include <CLI/App.hpp>

#include <span>

namespace singa::cli {

/// What the scripts in packaging/completion call, as `singa __complete WORD...`, with the words of
/// a command line up to the cursor. Prints a line for each way to finish the last one: the word, a
/// tab and its meaning. Prints nothing where the shell should offer files.
void PrintCompletions(const CLI::App& program, std::span<char* const> words);

}  // namespace singa::cli
