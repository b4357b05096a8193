#include "cli/replace_file.h"

#include <fmt/format.h>

#include <fstream>
#include <string>

#include "io/durable.h"
#include "singa/core/error.h"

namespace singa::cli {

void ReplacedFile::RequireExpendable() const {
  std::error_code ignored;
  const std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (path.empty() || std::filesystem::is_directory(path, ignored) ||
      !std::filesystem::is_directory(folder, ignored)) {
    throw InputError(fmt::format(
        "{}: cannot write the {}: this names no file in an existing folder", path.string(), kind));
  }
  if (!io::WouldReplace(path)) return;
  std::string start(opening.size(), '\0');
  if (!std::ifstream(path).read(start.data(), std::ssize(start)) || start != opening) {
    throw InputError(fmt::format("{}: this file is no {}, and would be lost; give {} another name",
                                 path.string(), kind, option));
  }
}

void ReplacedFile::Write(std::string_view content) const {
  RequireExpendable();
  io::WriteUsersFile(path, content);
}

}  // namespace singa::cli
