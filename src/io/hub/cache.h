#pragma once

// One repository's part of the cache that huggingface_hub keeps:
//
//   models--OWNER--NAME/blobs/DIGEST             A file's bytes
//                       blobs/DIGEST.incomplete  Those that have arrived so far
//                       snapshots/COMMIT/FILE    A relative link to a blob
//                       refs/REVISION            The commit of a branch or a tag
//                       .no_exist/COMMIT/FILE    An empty file, if the commit has no such file
//                       trees/COMMIT.json        All the commit's files, which we only read
//   .locks/models--OWNER--NAME/DIGEST.lock       Is under flock while the blob is written
//
// Two kinds of empty file are ours alone, and lie where other programs do not look:
// .no_exist/singa/present/COMMIT/FILE and .no_exist/singa/seemingly_absent/COMMIT/FILE.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "io/durable.h"

namespace singa::io {

/// What the cache knows of a file that it does not hold.
enum class Presence : uint8_t {
  kUnknown,
  kPresent,
  kAbsent,
  /// A server has answered 404 without the hub's reason, as a mirror does, which may just lack the
  /// file.
  kSeeminglyAbsent,
};

/// All names must have passed the checks of name.h. Threads and processes may share a cache.
class HubCache {
 public:
  HubCache(const Path& root, const std::string& repository);

  Path Snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  Path Blob(const std::string& digest) const { return folder_ / "blobs" / digest; }

  /// The commit that a revision last stood for, if that has a snapshot.
  std::optional<std::string> CommitOf(const std::string& revision) const;
  /// Makes the commit's snapshot folder, and has the revision stand for it.
  void RecordCommit(const std::string& revision, const std::string& commit) const;

  Presence PresenceOf(const std::string& commit, const std::string& file) const;
  /// Does nothing in a cache that cannot be written.
  void Record(const std::string& commit, const std::string& file, Presence presence) const;

  /// Waits for a blob's lock, and holds it for as long as the result lives. Calls `on_wait` once
  /// if another holds it.
  [[nodiscard]] std::unique_ptr<OutputFile> Lock(const std::string& name,
                                                 const std::function<void()>& on_wait) const;
  /// Puts a blob into a snapshot. The caller holds its lock.
  void Link(const std::string& commit, const std::string& file, const std::string& digest) const;

 private:
  Path Marker(const std::string& commit, const std::string& file, Presence presence) const;

  Path folder_;
  Path locks_;
};

}  // namespace singa::io
