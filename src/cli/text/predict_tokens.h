#pragma once

#include <filesystem>
#include <span>

#include "cli/commands.h"

namespace singa::cli {

/// What `singa predict` prints for a language model: a line of CSV for each token, or a JSON object
/// for each text.
void PrintTokenPredictions(const Model& model, std::span<const std::filesystem::path> files,
                           const Arguments& arguments);

}  // namespace singa::cli
