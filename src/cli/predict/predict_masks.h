#pragma once

#include "cli/commands.h"

namespace singa::cli {

/// What Predict does for a model that segments: writes a PNG for each picture, and prints its path
/// and each class's share of the pixels.
void WriteMasks(const Model& model, const Arguments& arguments);

}  // namespace singa::cli
