#include "core/system/module_path.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <span>
#include <vector>

namespace singa {

namespace fs = std::filesystem;

namespace {

/// Where the loader looks for the program's libraries: its run path, LD_LIBRARY_PATH and the
/// system's folders.
std::vector<fs::path> LibraryFolders() {
  void* const program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo sizes{};
  if (program == nullptr || dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) != 0) return {};
  // The list and its names follow the first element.
  std::vector<Dl_serinfo> list(sizes.dls_size / sizeof(Dl_serinfo) + 1, sizes);
  if (dlinfo(program, RTLD_DI_SERINFO, list.data()) != 0) return {};
  std::vector<fs::path> folders;
  for (const Dl_serpath& entry :
       std::span<const Dl_serpath>(&list[0].dls_serpath[0], sizes.dls_cnt))
    folders.emplace_back(entry.dls_name);
  return folders;
}

}  // namespace

fs::path OwnFile() {
  Dl_info info{};
  dladdr(reinterpret_cast<const void*>(&OwnFile), &info);
  // A program's own name may be relative, or have been found on PATH.
  const std::string name = info.dli_fname != nullptr ? info.dli_fname : "";
  std::error_code ignored;
  return fs::canonical(name.find(".so") != std::string::npos ? name : "/proc/self/exe", ignored);
}

bool IsSharedLibsinga() { return OwnFile().filename().string().starts_with("libsinga.so"); }

std::string Environment(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr ? value : "";
}

std::string ModulePath(const char* file, const char* variable) {
  if (const std::string chosen = Environment(variable); !chosen.empty())
    return fs::absolute(chosen);
  const fs::path folder = OwnFile().parent_path();
  const fs::path beside =
      (folder.filename() == "bin" ? folder.parent_path() / "lib" : folder) / file;
  std::error_code ignored;
  if (IsSharedLibsinga() || fs::exists(beside, ignored)) return beside;
  for (const fs::path& other : LibraryFolders()) {
    if (other.is_absolute() && fs::exists(other / file, ignored)) return other / file;
  }
  return beside;
}

}  // namespace singa
