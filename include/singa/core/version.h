#pragma once

#include <string_view>

#include "singa/core/export.h"

namespace singa {

/// The version of the library that is running, as "major.minor.patch".
SINGA_API std::string_view Version();

}  // namespace singa
