#include "io/hub/repository.h"

#include <utility>

#include "core/check.h"
#include "io/hub/client.h"
#include "io/hub/download.h"
#include "io/hub/observer.h"
#include "io/hub/retry.h"

namespace singa::io {
namespace {

std::string CheckedRepository(const HubName& name) {
  CheckHubName(name);
  return name.repository;
}

}  // namespace

HubRepository::HubRepository(const HubName& name, HubSettings settings)
    : settings_(std::move(settings)),
      repository_(CheckedRepository(name)),
      cache_(settings_.cache, repository_),
      commit_(Resolve(name.revision)) {}

std::string HubRepository::Resolve(const std::string& revision) const {
  const std::optional<std::string> cached = cache_.CommitOf(revision);
  if (cached && (settings_.offline || IsSha1(revision))) return *cached;
  Require(!settings_.offline,
          "hf:{}@{} is not in the cache {}, and HF_HUB_OFFLINE forbids downloading it", repository_,
          revision, settings_.cache.string());
  HubClient client(settings_, repository_);
  const auto resolve = [&] { return client.Resolve(revision); };
  try {
    // With an answer in the cache, nobody should have to wait for retries.
    const std::string commit = cached ? resolve() : WithRetries(settings_, resolve);
    cache_.RecordCommit(revision, commit);
    return commit;
  } catch (const HubUnavailable& failure) {
    if (!cached) Fail<Error>("{}; the cache does not have \"{}\" either", failure.what(), revision);
    CurrentDownloadObserver().on_notice(fmt::format(
        "{}; using commit {}, which \"{}\" last stood for", failure.what(), *cached, revision));
    return *cached;
  }
}

std::optional<Path> HubRepository::Fetch(const std::string& file) const {
  Require(IsInnerPath(file), "hf:{}: \"{}\" is not the name of a file within the repository",
          repository_, file);
  Path path = folder() / file;
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) return path;
  const Presence presence = cache_.PresenceOf(commit_, file);
  if (presence == Presence::kAbsent) return std::nullopt;
  if (!settings_.offline) return Download(file, presence) ? std::optional(path) : std::nullopt;

  Require(presence != Presence::kPresent,
          "hf:{}: {} is not in the cache {}, and HF_HUB_OFFLINE forbids downloading it",
          repository_, file, settings_.cache.string());
  Require(presence != Presence::kUnknown,
          "hf:{0}: the cache {2} does not know whether this model has {1}, and HF_HUB_OFFLINE "
          "forbids asking; with a network, run this command once, or `hf download {0}`",
          repository_, file, settings_.cache.string());
  return std::nullopt;
}

bool HubRepository::Download(const std::string& file, Presence presence) const {
  HubClient client(settings_, repository_);
  const auto describe = [&] { return client.Describe(commit_, file); };
  const bool seems_absent = presence == Presence::kSeeminglyAbsent;
  RemoteFile remote;
  try {
    remote = seems_absent ? describe() : WithRetries(settings_, describe);
  } catch (const HubUnavailable& failure) {
    if (seems_absent) return false;
    Fail<Error>("{}; the cache does not have {} either", failure.what(), file);
  }
  if (remote.state != RemoteFile::State::kFound) {
    const bool certain = remote.state == RemoteFile::State::kAbsent;
    Require(presence != Presence::kPresent,
            "hf:{}: commit {} has {}, but the server does not offer it", repository_, commit_,
            file);
    cache_.Record(commit_, file, certain ? Presence::kAbsent : Presence::kSeeminglyAbsent);
    return false;
  }

  const BlobSource source{repository_, commit_, file, remote, cache_.Blob(remote.digest)};
  const auto lock = cache_.Lock(remote.digest, [&] {
    CurrentDownloadObserver().on_notice(
        fmt::format("hf:{}: waiting for another download of {}", repository_, file));
  });
  // A download that is cut off must not look like an absent file later.
  cache_.Record(commit_, file, Presence::kPresent);
  if (!HasBlob(source)) DownloadBlob(settings_, client, source);
  cache_.Link(commit_, file, remote.digest);
  return true;
}

}  // namespace singa::io
