#pragma once

// Files and folders, where a zip archive counts as a folder: "photos.zip/cat/1.jpg" is a file.

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "io/file.h"

namespace singa::io {

/// Returns the archive that the path is or leads into, or nothing.
Path ZipAround(const Path& path);
/// Returns whether the path exists, or leads into an archive that does. It opens no archive.
bool MayExist(const Path& path);

/// It keeps the archives that it has opened. Threads may share it. Every failure is an InputError
/// that names the file.
class FileTree {
 public:
  struct Stamp {
    uint64_t size = 0;
    uint64_t hash = 0;  ///< Of all that changes when a file is written or replaced.
  };

  bool IsFolder(const Path& path) const;
  bool IsFile(const Path& path) const { return StampOf(path).has_value(); }
  /// Returns nothing unless the path is a regular file.
  std::optional<Stamp> StampOf(const Path& path) const;

  /// They are sorted.
  std::vector<Path> EntriesOf(const Path& folder) const;
  /// Returns enough of the first bytes to tell the format.
  std::string StartOf(const Path& file) const;
  std::string Read(const Path& file, uint64_t limit) const;

 private:
  struct Archive;
  /// Returns null for a path on the disk, and otherwise sets its `name` within the archive.
  const Archive* Find(const Path& path, std::string& name) const;

  mutable std::mutex mutex_;  // Guards the archives.
  mutable std::map<Path, std::shared_ptr<const Archive>> archives_;
};

}  // namespace singa::io
