#pragma once

#include "singa/io/hub.h"

namespace singa::io {

/// What ObserveDownloads was last given, with functions that do nothing in place of empty ones.
DownloadObserver CurrentDownloadObserver();

}  // namespace singa::io
