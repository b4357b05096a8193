#pragma once

#include "singa/io/hub.h"

namespace singa::io {

/// What ObserveDownloads was last given, with functions that do nothing in place of empty ones.
DownloadObserver CurrentDownloadObserver();

/// Has this thread's downloads call `check` as they go on, which may throw to end them. It may be
/// empty. Returns the one that it replaces.
std::function<void()> SetDownloadCheck(std::function<void()> check);

}  // namespace singa::io
