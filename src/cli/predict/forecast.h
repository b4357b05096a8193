#pragma once

#include "cli/commands.h"

namespace singa::cli {

/// What Predict does with a model that forecasts.
void PrintForecasts(const Model& model, const Arguments& arguments);

}  // namespace singa::cli
