#include "backend/modules/nvidia_libraries.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <set>
#include <sstream>
#include <vector>

#include "core/check.h"
#include "core/system/module_path.h"

namespace singa {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

/// The entries of a variable such as PATH. Relative ones are left out, so that no code is loaded
/// from whatever the working directory happens to be.
Paths PathsIn(const char* variable) {
  const char* const value = std::getenv(variable);
  std::istringstream entries(value != nullptr ? value : "");
  Paths paths;
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (entry.starts_with('/')) paths.emplace_back(entry);
  }
  return paths;
}

/// What is in `folder` and starts with `prefix`, by name.
Paths Children(const fs::path& folder, std::string_view prefix) {
  Paths children;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) children.push_back(entry->path());
  }
  std::ranges::sort(children);
  return children;
}

/// The folders that Python may import packages from, the likeliest first.
Paths SitePackages() {
  Paths prefixes = PathsIn("VIRTUAL_ENV");
  for (const fs::path& prefix : PathsIn("CONDA_PREFIX")) prefixes.push_back(prefix);
  for (const fs::path& home : PathsIn("HOME")) prefixes.push_back(home / ".local");
  for (const fs::path& bin : PathsIn("PATH")) prefixes.push_back((bin / "..").lexically_normal());

  Paths sites = PathsIn("PYTHONPATH");
  // The Python package's library is in singa/lib, and its environment need not be activated.
  const fs::path package = OwnFile().parent_path().parent_path();
  if (std::error_code ignored; fs::exists(package / "py.typed", ignored))
    sites.push_back(package.parent_path());
  for (const fs::path& prefix : prefixes) {
    for (const fs::path& python : Children(prefix / "lib", "python3")) {
      sites.push_back(python / "site-packages");
      sites.push_back(python / "dist-packages");
    }
  }
  return sites;
}

std::optional<fs::path> Find(const std::string& name) {
  Paths folders;
  for (const fs::path& toolkit : PathsIn("CUDA_HOME")) folders.push_back(toolkit / "lib64");
  for (const fs::path& site : SitePackages()) {
    for (const fs::path& package : Children(site / "nvidia", ""))
      folders.push_back(package / "lib");
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    if (fs::exists(folder / name, ignored)) return folder / name;
  }
  return std::nullopt;
}

void* Open(const std::string& library, std::set<std::string>& sought) {
  for (;;) {
    if (void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    // In any language, the message starts with the file at fault. That is a bare name only if the
    // loader did not find it.
    const std::string message = dlerror();
    const std::string name = message.substr(0, message.find(": "));
    Require(name.find('/') == std::string::npos && sought.insert(name).second, "cannot load {}",
            message);
    const std::optional<fs::path> found = Find(name);
    if (!found) {
      Fail(
          "the library {} is missing; install it, for example with pip, and if it is still not "
          "found add its folder to LD_LIBRARY_PATH",
          name);
    }
    // Once it is loaded, the loader knows it by its name.
    void* const handle = Open(*found, sought);
    if (name == library) return handle;
  }
}

}  // namespace

void* OpenWithNvidiaLibraries(const std::string& library) {
  std::set<std::string> sought;
  return Open(library, sought);
}

}  // namespace singa
