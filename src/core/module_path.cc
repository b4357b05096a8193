#include "core/module_path.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

namespace singa {
namespace {

namespace fs = std::filesystem;

/// The file that holds this code.
fs::path OwnFile() {
  Dl_info info{};
  dladdr(reinterpret_cast<const void*>(&OwnFile), &info);
  // A program's own name may be relative, or have been found on PATH.
  const std::string name = info.dli_fname != nullptr ? info.dli_fname : "";
  std::error_code ignored;
  return fs::canonical(name.find(".so") != std::string::npos ? name : "/proc/self/exe", ignored);
}

}  // namespace

std::string Environment(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr ? value : "";
}

std::string ModulePath(const char* file, const char* variable) {
  if (const std::string chosen = Environment(variable); !chosen.empty())
    return fs::absolute(chosen);
  const fs::path folder = OwnFile().parent_path();
  return (folder.filename() == "bin" ? folder.parent_path() / "lib" : folder) / file;
}

}  // namespace singa
