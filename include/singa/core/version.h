#pragma once

#include <string_view>

#include "singa/core/export.h"

// The version of these headers, which the build reads too. Compiled code needs a library of the
// same major and minor version.
#define SINGA_VERSION_MAJOR 2
#define SINGA_VERSION_MINOR 0
#define SINGA_VERSION_PATCH 0

namespace singa {

/// The version of the library that is running, as "major.minor.patch". The text lasts for good, any
/// thread may ask, and it cannot fail.
SINGA_API std::string_view Version();

}  // namespace singa
