#pragma once

// The library's lines for glog. They go nowhere unless the program has called SetLogging.

#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>

#include "io/file.h"

namespace singa::io {

enum class Severity : uint8_t {
  kDetail,  ///< INFO, but only if glog's verbosity is 1 or more.
  kInfo,
  kWarning,
  kError,
};

/// Whether such a line could be seen, for a caller that would take long to word it.
bool IsLogged(Severity severity);
/// Any thread may call it.
void Log(Severity severity, std::string_view line,
         std::source_location where = std::source_location::current());

/// With LogTo::kRunFolder, starts the file of this process, with the lines so far. `name` is such
/// as "rank1". Nothing is written to the folder before, as the run may yet be refused. Throws
/// Error if it cannot make the folder, and lines then go nowhere.
void OpenLog(const Path& run_folder, const std::string& name);
/// Ends that file at the end of its scope, so that the next run's first lines wait for their own.
class ScopedRunLog {
 public:
  ScopedRunLog() = default;
  ScopedRunLog(const ScopedRunLog&) = delete;
  ScopedRunLog& operator=(const ScopedRunLog&) = delete;
  ~ScopedRunLog();
};
/// Returns " (log: <path>)" for that process of the run, or nothing until OpenLog has made a file.
std::string PointerToLog(int rank);

}  // namespace singa::io
