#include "io/hub/download.h"

#include <algorithm>
#include <span>

#include "core/check.h"
#include "core/system/cancellation.h"
#include "core/text.h"
#include "io/durable.h"
#include "io/hub/curl_loader.h"
#include "io/hub/observer.h"
#include "io/hub/retry.h"

namespace singa::io {
namespace {

std::optional<uint64_t> SizeOnDisk(const Path& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  return error ? std::nullopt : std::optional(size);
}

bool HasDigest(const Path& path, const std::string& digest) {
  const InputFile file(path);
  const bool in_lfs = IsSha256(digest);
  const std::unique_ptr<Hasher> hasher = LoadCurlModule().make_hasher(in_lfs ? "SHA256" : "SHA1");
  if (!in_lfs) hasher->Add(fmt::format("blob {}{}", file.size(), '\0'));
  std::string piece;
  for (uint64_t offset = 0; offset < file.size(); offset += piece.size()) {
    piece.resize(std::min<uint64_t>(file.size() - offset, 1 << 20));
    file.ReadAt(offset, std::as_writable_bytes(std::span(piece)));
    hasher->Add(piece);
  }
  return hasher->Finish() == digest;
}

class BlobDownload {
 public:
  BlobDownload(const HubSettings& settings, HubClient& client, const BlobSource& source)
      : settings_(settings),
        client_(client),
        source_(source),
        partial_(source.blob.string() + ".incomplete"),
        progress_{.repository = source.repository,
                  .file = source.file,
                  .total_bytes = source.remote.size} {}

  void Run() {
    MakeFolder(partial_.parent_path());
    if (SizeOnDisk(partial_) > size()) Discard();
    Report(DownloadProgress::Stage::kStarted, SizeOnDisk(partial_).value_or(0));
    try {
      Complete();
    } catch (...) {
      Report(DownloadProgress::Stage::kFailed, progress_.bytes);
      throw;
    }
    Report(DownloadProgress::Stage::kFinished, size());
  }

 private:
  uint64_t size() const { return source_.remote.size; }

  void Report(DownloadProgress::Stage stage, uint64_t bytes) {
    progress_.stage = stage;
    progress_.bytes = bytes;
    observer_.on_progress(progress_);
    if (progress_.stage == DownloadProgress::Stage::kRunning) ThrowIfCancelled();
  }

  void Discard() {
    std::error_code ignored;
    std::filesystem::remove(partial_, ignored);
    progress_.bytes = 0;
  }

  /// The second round is for a damaged start that an earlier download has left.
  void Complete() {
    for (int round = 0; round < 2; ++round) {
      const bool fits = Receive();
      if (HasBlob(source_)) return;  // Another process has finished, on a disk without locks.
      if (fits && HasDigest(partial_, source_.remote.digest)) {
        Publish(partial_, source_.blob);
        return;
      }
      Discard();
    }
    Fail<Error>(
        "hf:{}: {} has arrived damaged twice: it does not have the size and digest that the hub "
        "gives, so it was thrown away; try again, and check any proxy or mirror",
        source_.repository, source_.file);
  }

  /// Gets the bytes that are missing. Returns false if the server sends too many.
  bool Receive() {
    OutputFile output(partial_);
    bool fits = true;
    uint64_t held = progress_.bytes;
    // Each piece goes to its own offset, so even two writers at once make the same file.
    const auto write = [&](uint64_t offset, std::string_view piece) {
      fits = offset + piece.size() <= size();
      if (!fits) return false;
      output.Overwrite(offset, piece);
      held = std::max<uint64_t>(held, offset + piece.size());
      Report(DownloadProgress::Stage::kRunning, offset + piece.size());
      return true;
    };
    for (Backoff backoff(settings_); fits && held < size();) {
      const uint64_t before = held;
      try {
        client_.Read(source_.commit, source_.file, held, write);
        Require<HubUnavailable>(!fits || held == size(), "hf:{}: the server ends the file early",
                                source_.repository);
      } catch (const HubUnavailable& failure) {
        if (held > before) backoff.Reset();
        if (held < size()) WaitOrGiveUp(backoff, failure, held);
      }
    }
    output.Sync();
    output.Close();
    return fits;
  }

  void WaitOrGiveUp(Backoff& backoff, const HubUnavailable& failure, uint64_t held) const {
    try {
      backoff.WaitAfter(failure);
    } catch (const HubUnavailable& last) {
      Fail<Error>("{}; the download of {} was cut off at {} of {}, and the next goes on from there",
                  last.what(), source_.file, FormatBytes(held), FormatBytes(size()));
    }
  }

  const HubSettings& settings_;
  HubClient& client_;
  const BlobSource& source_;
  const Path partial_;
  const DownloadObserver observer_ = CurrentDownloadObserver();
  DownloadProgress progress_;
};

}  // namespace

void DownloadBlob(const HubSettings& settings, HubClient& client, const BlobSource& source) {
  BlobDownload(settings, client, source).Run();
}

bool HasBlob(const BlobSource& source) { return SizeOnDisk(source.blob) == source.remote.size; }

}  // namespace singa::io
