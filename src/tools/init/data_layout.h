#pragma once

#include "tools/init/survey.h"

namespace singa::init {

/// What --categorical takes to say that each value of the masks is a class.
inline constexpr const char* kMasksAsClasses = "masks";

/// Returns a survey that has only the inputs of the training, validation and test data, and what
/// was found on the way. Throws InputError.
Survey FindInputs(const InitOptions& options, bool needs_table);

/// Returns whether an option is set that only a table can have, besides those for its labels.
bool DescribesTable(const InitOptions& options);

}  // namespace singa::init
