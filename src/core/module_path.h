#pragma once

#include <string>

namespace singa {

/// Where a module is: as the environment variable says, or else under that name beside libsinga.
std::string ModulePath(const char* file, const char* variable);

/// An environment variable, or "" if it is not set.
std::string Environment(const char* variable);

}  // namespace singa
