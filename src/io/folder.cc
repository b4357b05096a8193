#include "io/folder.h"

#include <algorithm>

#include "core/check.h"

namespace singa::io {

bool IsFolder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

std::vector<Path> EntriesOf(const Path& folder, std::error_code& error) {
  std::vector<Path> entries;
  for (std::filesystem::directory_iterator at(folder, error); !error && at != end(at);
       at.increment(error))
    entries.push_back(at->path());
  if (error) return {};
  std::ranges::sort(entries);
  return entries;
}

std::vector<Path> EntriesOf(const Path& folder) {
  std::error_code error;
  std::vector<Path> entries = EntriesOf(folder, error);
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    Fail("{}: cannot list: {}", folder.string(), error.message());
  return entries;
}

}  // namespace singa::io
