#pragma once

#include <optional>
#include <string>

#include "io/file.h"
#include "io/hub/cache.h"
#include "io/hub/name.h"
#include "io/hub/settings.h"

namespace singa::io {

/// One commit of a model's repository on the Hugging Face hub, seen through the cache that
/// huggingface_hub keeps too. Threads may share it, and processes may fetch the same file at once.
/// A failure is an InputError if trying again cannot help, and otherwise an Error.
class HubRepository {
 public:
  /// Resolves the revision. A commit that is in the cache needs no network. A branch or a tag is
  /// looked up on the hub, and in the cache if the hub is unavailable.
  explicit HubRepository(const HubName& name,
                         HubSettings settings = HubSettings::FromEnvironment());

  const std::string& commit() const { return commit_; }
  /// "hf:OWNER/NAME@COMMIT"
  std::string pinned_name() const { return "hf:" + repository_ + "@" + commit_; }
  /// The snapshot folder, which holds what has been fetched.
  Path folder() const { return cache_.Snapshot(commit_); }

  /// Returns folder() / file, after downloading it unless the cache has it, or nothing if the
  /// commit has no such file. The name may come from a stranger: one that leads elsewhere is
  /// refused.
  ///
  /// A hub that is unavailable is an error, and never passes for an absent file. Under
  /// HF_HUB_OFFLINE, so is a file that the cache knows nothing of.
  std::optional<Path> Fetch(const std::string& file) const;

 private:
  std::string Resolve(const std::string& revision) const;
  /// Returns false if the commit has no such file.
  bool Download(const std::string& file, Presence presence) const;

  HubSettings settings_;
  std::string repository_;
  HubCache cache_;
  std::string commit_;
};

}  // namespace singa::io
