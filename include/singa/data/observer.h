#pragma once

// Watching how pictures are checked and read. libsinga prints nothing itself.

#include <cstdint>
#include <functional>
#include <string>

#include "singa/core/export.h"

namespace singa {

/// How far the check of a data set's files has come. A plain value.
struct CheckProgress {
  std::string source;  ///< The folder or the list.
  int64_t done = 0;
  int64_t total = 0;  ///< The files that are new, or have changed since the last check.
};

/// Either function may be empty. They are called on any thread, and must not throw.
struct DataObserver {
  /// Is called with none done, and then after each file. A small check is not reported.
  std::function<void(const CheckProgress&)> on_progress;
  /// Hears of each picture that `skip_broken` passes over after the check.
  std::function<void(const std::string&)> on_notice;
};

/// Sets the observer of all the data that this process reads later. Any thread may call it.
SINGA_API void ObserveData(DataObserver observer);

}  // namespace singa
