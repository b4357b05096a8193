#include "io/durable.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "core/check.h"

namespace singa::io {
namespace {

void Check(bool succeeded, const char* action, const Path& path) {
  if (!succeeded) Fail<Error>("{}: cannot {}: {}", path.string(), action, LastError());
}

/// A new name is only durable once its folder is.
void SyncParent(const Path& path) {
  const Path parent = path.has_parent_path() ? path.parent_path() : Path(".");
  const int descriptor = open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  Check(descriptor >= 0, "open", parent);
  // Some file systems cannot sync a folder, and say so with EINVAL.
  const int failure = fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
  close(descriptor);
  errno = failure;
  Check(failure == 0, "sync", parent);
}

void RemoveAll(const Path& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) Fail<Error>("{}: cannot remove: {}", path.string(), error.message());
}

}  // namespace

Path StagingPath(const Path& path) {
  return path.parent_path() / ("." + path.filename().string() + ".partial");
}

void WriteDurably(const Path& path, std::string_view content) {
  const Path staged = StagingPath(path);
  RemoveAll(staged);
  try {
    OutputFile file(staged);
    file.Append(content);
    file.Sync();
    file.Close();
    Publish(staged, path);
  } catch (const Error&) {
    unlink(staged.c_str());
    throw;
  }
}

void MakeFolder(const Path& path) {
  std::error_code ignored;
  if (path.empty() || std::filesystem::is_directory(path, ignored)) return;
  MakeFolder(path.parent_path());
  if (mkdir(path.c_str(), 0777) != 0) {
    const std::string reason = LastError();
    Require<Error>(std::filesystem::is_directory(path, ignored), "{}: cannot create the folder: {}",
                   path.string(), reason);
  }
  SyncParent(path);
}

void Publish(const Path& from, const Path& to) {
  Check(std::rename(from.c_str(), to.c_str()) == 0, "write", to);
  SyncParent(to);
}

void Remove(const Path& path) {
  const Path staged = StagingPath(path);
  RemoveAll(staged);
  std::error_code ignored;
  if (!std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) return;
  Publish(path, staged);
  RemoveAll(staged);
}

OutputFile::OutputFile(Path path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  Check(descriptor_ >= 0, "write", path_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void OutputFile::Append(std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = write(descriptor_, content.data(), content.size());
    if (written < 0 && errno == EINTR) continue;
    Check(written >= 0, "write", path_);
    content.remove_prefix(written);
  }
}

void OutputFile::Sync() { Check(fsync(descriptor_) == 0, "write", path_); }

void OutputFile::Close() { Check(close(std::exchange(descriptor_, -1)) == 0, "write", path_); }

bool OutputFile::TryLock() {
  // A cluster file system may offer no locks at all, which must not keep a job from running.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno == ENOSYS || errno == ENOLCK) return true;
  Check(errno == EWOULDBLOCK, "lock", path_);
  return false;
}

}  // namespace singa::io
