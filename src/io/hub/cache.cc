#include "io/hub/cache.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <thread>

#include "core/check.h"
#include "io/folder.h"
#include "io/hub/name.h"

namespace singa::io {
namespace {

std::string CacheFolderName(std::string repository) {
  return "models--" + repository.replace(repository.find('/'), 1, "--");
}

Presence PresenceInTree(const Path& listing, const std::string& file) {
  if (!Exists(listing)) return Presence::kUnknown;
  const auto tree = nlohmann::json::parse(InputFile(listing).ReadAll(), nullptr, false);
  if (!tree.contains("format_version") || tree["format_version"] != 1 || !tree.contains("files"))
    return Presence::kUnknown;
  return tree["files"].contains(file) ? Presence::kPresent : Presence::kAbsent;
}

}  // namespace

HubCache::HubCache(const Path& root, const std::string& repository)
    : folder_(root / CacheFolderName(repository)), locks_(root / ".locks" / folder_.filename()) {}

std::optional<std::string> HubCache::CommitOf(const std::string& revision) const {
  std::string commit = revision;
  if (!IsSha1(revision)) std::ifstream(folder_ / "refs" / revision) >> commit;
  if (!IsSha1(commit) || !IsFolder(Snapshot(commit))) return std::nullopt;
  return commit;
}

void HubCache::RecordCommit(const std::string& revision, const std::string& commit) const {
  MakeFolder(Snapshot(commit));
  if (CommitOf(revision) == commit) return;
  const auto lock = Lock("refs", [] {});  // All writers would stage under the same name.
  const Path ref = folder_ / "refs" / revision;
  MakeFolder(ref.parent_path());
  WriteDurably(ref, commit);
}

Path HubCache::Marker(const std::string& commit, const std::string& file, Presence presence) const {
  Path markers = folder_ / ".no_exist";
  if (presence == Presence::kPresent) markers /= "singa/present";
  if (presence == Presence::kSeeminglyAbsent) markers /= "singa/seemingly_absent";
  return markers / commit / file;
}

Presence HubCache::PresenceOf(const std::string& commit, const std::string& file) const {
  const Presence listed = PresenceInTree(folder_ / "trees" / (commit + ".json"), file);
  if (listed != Presence::kUnknown) return listed;
  std::error_code ignored;
  if (std::filesystem::is_symlink(Snapshot(commit) / file, ignored)) return Presence::kPresent;
  for (const Presence known : {Presence::kPresent, Presence::kAbsent, Presence::kSeeminglyAbsent}) {
    if (std::filesystem::is_regular_file(Marker(commit, file, known), ignored)) return known;
  }
  return Presence::kUnknown;
}

void HubCache::Record(const std::string& commit, const std::string& file, Presence presence) const {
  const Path marker = Marker(commit, file, presence);
  std::error_code ignored;
  std::filesystem::create_directories(marker.parent_path(), ignored);
  const std::ofstream created(marker, std::ios::app);
}

std::unique_ptr<OutputFile> HubCache::Lock(const std::string& name,
                                           const std::function<void()>& on_wait) const {
  MakeFolder(locks_);
  for (bool first = true;; first = false) {
    // It is opened anew each time, as Python's filelock may remove the file on releasing it.
    auto lock = std::make_unique<OutputFile>(locks_ / (name + ".lock"));
    if (lock->TryLock()) return lock;
    if (first) on_wait();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

void HubCache::Link(const std::string& commit, const std::string& file,
                    const std::string& digest) const {
  const Path link = Snapshot(commit) / file;
  Path target = "../..";
  for (auto depth = std::ranges::count(file, '/'); depth > 0; --depth) target /= "..";
  target = target / "blobs" / digest;
  MakeFolder(link.parent_path());
  std::error_code error;
  if (!Exists(link)) std::filesystem::remove(link, error);  // Its blob may have been deleted.
  std::filesystem::create_symlink(target, link, error);
  Require<Error>(Exists(link), "{}: cannot create the link: {}", link.string(), error.message());
}

}  // namespace singa::io
