#include "io/file_tree.h"

#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "io/folder.h"
#include "io/formats/zip.h"

namespace singa::io {
namespace {

std::optional<FileTree::Stamp> StampOnDisk(const Path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const std::array<int64_t, 6> facts = {static_cast<int64_t>(status.st_ino),
                                        status.st_size,
                                        status.st_mtim.tv_sec,
                                        status.st_mtim.tv_nsec,
                                        status.st_ctim.tv_sec,
                                        status.st_ctim.tv_nsec};
  return FileTree::Stamp{static_cast<uint64_t>(status.st_size),
                         XXH64(facts.data(), sizeof(facts), 0)};
}

}  // namespace

Path ZipAround(const Path& path) {
  constexpr std::string_view kEnding = ".zip";
  const std::string lowered = Lowered(path.native() + "/");
  for (size_t at = 0; (at = lowered.find(".zip/", at)) != std::string::npos; ++at) {
    Path archive = path.native().substr(0, at + kEnding.size());
    if (StampOnDisk(archive)) return archive;
  }
  return {};
}

bool MayExist(const Path& path) { return Exists(path) || !ZipAround(path).empty(); }

struct FileTree::Archive {
  explicit Archive(const Path& path)
      : zip(std::make_shared<const InputFile>(path)), stamp(StampOnDisk(path).value_or(Stamp())) {
    folders[""];
    for (const ZipFile::Member& member : zip.members()) {
      std::string written = member.name;
      std::ranges::replace(written, '\\', '/');
      Path name;
      for (const Path& part : Path(written).relative_path().lexically_normal()) {
        if (part.empty()) continue;
        folders[name].insert(part);
        name /= part;
      }
      if (written.ends_with('/')) {
        folders[name];
      } else {
        files[name] = &member;
      }
    }
  }

  const ZipFile::Member& MemberAt(const std::string& name, const Path& path) const {
    const auto found = files.find(name);
    Require(found != files.end(), "{}: there is no such file", path.string());
    return *found->second;
  }

  ZipFile zip;
  Stamp stamp;
  std::map<std::string, std::set<std::string>> folders;
  std::map<std::string, const ZipFile::Member*> files;
};

const FileTree::Archive* FileTree::Find(const Path& path, std::string& name) const {
  const Path around = ZipAround(path);
  if (around.empty()) return nullptr;
  name = Path(path.native().substr(around.native().size())).relative_path().lexically_normal();
  if (name.ends_with('/') || name == ".") name.pop_back();
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Archive>& archive = archives_[around];
  if (archive == nullptr) archive = std::make_shared<const Archive>(around);
  return archive.get();
}

bool FileTree::IsFolder(const Path& path) const {
  std::string name;
  const Archive* const archive = Find(path, name);
  return archive != nullptr ? archive->folders.contains(name) : io::IsFolder(path);
}

std::optional<FileTree::Stamp> FileTree::StampOf(const Path& path) const {
  std::string name;
  const Archive* const archive = Find(path, name);
  if (archive == nullptr) return StampOnDisk(path);
  if (!archive->files.contains(name)) return std::nullopt;
  return Stamp{archive->files.at(name)->size, XXH64(name.data(), name.size(), archive->stamp.hash)};
}

std::vector<Path> FileTree::EntriesOf(const Path& folder) const {
  std::string name;
  const Archive* const archive = Find(folder, name);
  if (archive == nullptr) return io::EntriesOf(folder);
  std::vector<Path> entries;
  if (const auto found = archive->folders.find(name); found != archive->folders.end()) {
    for (const std::string& entry : found->second) entries.push_back(folder / entry);
  }
  return entries;
}

std::string FileTree::StartOf(const Path& file) const {
  constexpr uint64_t kEnough = 16;
  std::string name;
  const Archive* const archive = Find(file, name);
  return archive != nullptr ? archive->zip.Peek(archive->MemberAt(name, file), kEnough)
                            : io::StartOf(file);
}

std::string FileTree::Read(const Path& file, uint64_t limit) const {
  std::string name;
  const Archive* const archive = Find(file, name);
  if (archive == nullptr) return InputFile(file).ReadAll(limit);
  const ZipFile::Member& member = archive->MemberAt(name, file);
  Require(member.size <= limit,
          "{}: the file is over {}, which is too large for its purpose; is it the right one?",
          file.string(), FormatBytes(limit));
  return archive->zip.Open(member).Read(0, member.size);
}

}  // namespace singa::io
