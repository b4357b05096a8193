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
  std::string first_word;
  if (std::filesystem::is_regular_file(path, ignored) && std::ifstream(path) >> first_word &&
      !first_word.starts_with(opening)) {
    throw InputError(fmt::format("{}: this file is no {}, and would be lost; give {} another name",
                                 path.string(), kind, option));
  }
}

void ReplacedFile::Write(std::string_view content) const {
  RequireExpendable();
  io::WriteUsersFile(path, content);
}

}  // namespace singa::cli
