#include "io/durable.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <optional>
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

/// The name that a chain of links ends in, which need not exist.
Path Followed(const Path& link) {
  constexpr int kMostLinks = 40;
  Path path = link;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code no_link;
    const Path target = std::filesystem::read_symlink(path, no_link);
    if (no_link) return path;
    path = path.parent_path() / target;
  }
  Fail<Error>("{}: cannot write: its links go round in a circle", link.string());
}

void WriteAll(int descriptor, std::string_view content, const Path& path) {
  while (!content.empty()) {
    const ssize_t written = write(descriptor, content.data(), content.size());
    if (written < 0 && errno == EINTR) continue;
    Check(written >= 0, "write", path);
    content.remove_prefix(written);
  }
}

/// The descriptor of standard output or error, if it leads to that file.
std::optional<int> StreamInto(const struct stat& file) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own{};
    if (fstat(stream, &own) == 0 && own.st_dev == file.st_dev && own.st_ino == file.st_ino)
      return stream;
  }
  return std::nullopt;
}

class StringOutput final : public Output {
 public:
  void Append(std::string_view bytes) override { content += bytes; }
  void Overwrite(uint64_t offset, std::string_view bytes) override {
    content.replace(offset, bytes.size(), bytes);
  }

  std::string content;
};

/// Gathers short pieces, so that a small file is one write.
class BufferedOutput final : public Output {
 public:
  explicit BufferedOutput(OutputFile& file) : file_(file) {}

  void Append(std::string_view bytes) override {
    constexpr size_t kBufferBytes = size_t{1} << 20;
    constexpr uint64_t kSyncBytes = uint64_t{4} << 20;
    if (buffer_.size() + bytes.size() < kBufferBytes) {
      buffer_ += bytes;
      return;
    }
    Flush();
    file_.Append(bytes);
    written_ += bytes.size();
    if (written_ - syncing_ < kSyncBytes) return;
    file_.StartSync();
    syncing_ = written_;
  }

  void Overwrite(uint64_t offset, std::string_view bytes) override {
    if (offset >= written_) {
      buffer_.replace(offset - written_, bytes.size(), bytes);
    } else {
      file_.Overwrite(offset, bytes);
    }
  }

  void Flush() {
    file_.Append(buffer_);
    written_ += buffer_.size();
    buffer_.clear();
  }

 private:
  OutputFile& file_;
  std::string buffer_;
  uint64_t written_ = 0, syncing_ = 0;
};

Content Given(std::string_view bytes) {
  return [bytes](Output& output) { output.Append(bytes); };
}

bool MayWrite(const Path& path) { return faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0; }

}  // namespace

Path StagingPath(const Path& path) {
  constexpr size_t kLongestStem = 240;  // A name may have 255 bytes.
  return path.parent_path() / ("." + path.filename().string().substr(0, kLongestStem) + ".partial");
}

std::string BytesOf(const Content& content) {
  StringOutput output;
  content(output);
  return std::move(output.content);
}

void WriteDurably(const Path& path, std::string_view content) {
  WriteDurably(path, Given(content));
}

void WriteDurably(const Path& path, const Content& content) {
  const Path staged = StagingPath(path);
  RemoveAll(staged);
  try {
    OutputFile file(staged);
    // A file system without permissions refuses this, and then there are none to keep.
    if (struct stat old{}; stat(path.c_str(), &old) == 0)
      chmod(staged.c_str(), old.st_mode & ACCESSPERMS);
    BufferedOutput output(file);
    content(output);
    output.Flush();
    file.Sync();
    file.Close();
    Publish(staged, path);
  } catch (...) {
    unlink(staged.c_str());
    throw;
  }
}

void WriteUsersFile(const Path& path, std::string_view content) {
  WriteUsersFile(path, Given(content));
}

void WriteUsersFile(const Path& path, const Content& content) {
  if (struct stat old{}; stat(path.c_str(), &old) == 0) {
    if (const std::optional<int> stream = StreamInto(old)) {
      Check(std::fflush(*stream == STDOUT_FILENO ? stdout : stderr) == 0, "write", path);
      WriteAll(*stream, BytesOf(content), path);
      return;
    }
    if (!S_ISREG(old.st_mode)) {
      OutputFile(path).Append(BytesOf(content));
      return;
    }
    Check(MayWrite(path), "write", path);
  }
  const Path file = Followed(path);
  Check(MayWrite(file.parent_path() / "."), "write in its folder", path);
  WriteDurably(file, content);
}

bool WouldReplace(const Path& path) {
  struct stat old{};
  return stat(path.c_str(), &old) == 0 && S_ISREG(old.st_mode) && old.st_size > 0 &&
         !StreamInto(old);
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

void OutputFile::Append(std::string_view content) { WriteAll(descriptor_, content, path_); }

void OutputFile::Overwrite(uint64_t offset, std::string_view content) {
  // With O_APPEND, every write would go to the end.
  Check(fcntl(descriptor_, F_SETFL, 0) == 0 &&
            lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) >= 0,
        "write", path_);
  WriteAll(descriptor_, content, path_);
  Check(fcntl(descriptor_, F_SETFL, O_APPEND) == 0, "write", path_);
}

bool OutputFile::Shorten(uint64_t bytes) {
  struct stat status{};
  Check(fstat(descriptor_, &status) == 0, "write", path_);
  if (!S_ISREG(status.st_mode)) return false;
  Check(ftruncate(descriptor_, status.st_size - static_cast<off_t>(bytes)) == 0, "write", path_);
  return true;
}

void OutputFile::StartSync() const { sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE); }

void OutputFile::Sync() { Check(fsync(descriptor_) == 0, "write", path_); }

void OutputFile::Close() { Check(close(std::exchange(descriptor_, -1)) == 0, "write", path_); }

bool OutputFile::TryLock() {
  // A cluster file system may offer no locks at all, which must not keep a job from running.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno == ENOSYS || errno == ENOLCK) return true;
  Check(errno == EWOULDBLOCK, "lock", path_);
  return false;
}

}  // namespace singa::io
