#pragma once

#include <filesystem>
#include <string>

namespace singa {

/// Where a module is: as the environment variable says, or else under that name beside libsinga.
/// A program that holds libsinga.a also looks wherever it would for a shared library.
std::string ModulePath(const char* file, const char* variable);

/// An environment variable, or "" if it is not set.
std::string Environment(const char* variable);

/// Whether this code is in libsinga.so, and not in a program or another library.
bool IsSharedLibsinga();

/// Returns the library or the program that holds this code.
std::filesystem::path OwnFile();

}  // namespace singa
