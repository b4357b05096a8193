#pragma once

// Writes that survive a crash or a full disk: each either happens whole or leaves what was there.
// Every failure is an Error that names the file.

#include <functional>
#include <string_view>

#include "io/file.h"

namespace singa::io {

/// Where `path` is prepared before it takes its name. A leftover there means nothing.
Path StagingPath(const Path& path);

/// Takes a file's bytes as they are made, so that they need not all be in memory.
class Output {
 public:
  virtual ~Output() = default;

  virtual void Append(std::string_view bytes) = 0;
  /// Replaces bytes that one earlier call has appended.
  virtual void Overwrite(uint64_t offset, std::string_view bytes) = 0;
};

using Content = std::function<void(Output&)>;

/// All of it in memory.
std::string BytesOf(const Content& content);

/// Creates or replaces a file, which keeps its permissions.
void WriteDurably(const Path& path, std::string_view content);
void WriteDurably(const Path& path, const Content& content);
/// The same for a file that a user has named. A link is followed, and a read-only file is refused.
/// A pipe, a device and the process's own output stay what they are, and just get the bytes.
void WriteUsersFile(const Path& path, std::string_view content);
void WriteUsersFile(const Path& path, const Content& content);
/// Whether WriteUsersFile would destroy bytes that are there.
bool WouldReplace(const Path& path);
/// Creates a folder and its missing parents.
void MakeFolder(const Path& path);
/// Gives a finished file or folder its name.
void Publish(const Path& from, const Path& to);
/// Removes a file or folder, if it exists, so that it is never seen in part.
void Remove(const Path& path);

/// A file opened for writing, at its end.
class OutputFile {
 public:
  explicit OutputFile(Path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void Append(std::string_view content);
  /// Replaces bytes that the file has.
  void Overwrite(uint64_t offset, std::string_view content);
  /// Cuts so many bytes off its end. Returns false for a pipe or a device.
  bool Shorten(uint64_t bytes);
  /// Has the disk start on what has been appended, so that Sync need not wait for it all.
  void StartSync() const;
  /// Returns once all that was appended is on the disk.
  void Sync();
  /// Reports a failure that only shows on closing.
  void Close();
  /// Takes the file's lock until this object or its process ends. False if another holds it.
  bool TryLock();

 private:
  Path path_;
  int descriptor_;
};

}  // namespace singa::io
