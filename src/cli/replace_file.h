#pragma once

#include <filesystem>
#include <string_view>

namespace singa::cli {

/// A file that an option writes. It replaces only an earlier one of its kind.
struct ReplacedFile {
  std::filesystem::path path;
  std::string_view kind, option;
  std::string_view opening;  ///< What every file of the kind starts with.

  /// Throws InputError if there is no such place, or writing would destroy a file of another kind.
  void RequireExpendable() const;
  /// Writes all of it, or leaves the earlier file.
  void Write(std::string_view content) const;
};

}  // namespace singa::cli
