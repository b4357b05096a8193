#pragma once

// Watching the downloads of models that are named as hf:OWNER/NAME. libsinga prints nothing itself.

#include <cstdint>
#include <functional>
#include <string>

#include "singa/core/export.h"

namespace singa {

/// How far the download of one file has come. A plain value.
struct DownloadProgress {
  enum class Stage : uint8_t {
    kStarted,   ///< The first call. `bytes` is what an earlier download has left.
    kRunning,   ///< More has arrived. `bytes` falls if the file has to start over.
    kFinished,  ///< The last call, once the file is checked and in the cache.
    kFailed,    ///< The last call, before the error is thrown.
  };

  std::string repository;  ///< "OWNER/NAME"
  std::string file;
  uint64_t bytes = 0;
  uint64_t total_bytes = 0;
  Stage stage = Stage::kStarted;
};

/// Either function may be empty. They are called on the thread that downloads.
struct DownloadObserver {
  /// Is not called for a file that the cache has. Throwing ends the download, which can be resumed.
  std::function<void(const DownloadProgress&)> on_progress;
  /// Hears of retries, of waiting for another process, and of the cache standing in for the hub.
  std::function<void(const std::string&)> on_notice;
};

/// Sets the observer of all the downloads that this process starts later. Any thread may call it.
SINGA_API void ObserveDownloads(DownloadObserver observer);

}  // namespace singa
