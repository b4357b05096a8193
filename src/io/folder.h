#pragma once

// Listing folders. A range-for over std::filesystem's iterator throws its own kind of exception,
// even if the iterator was given an error code.

#include <system_error>
#include <vector>

#include "io/file.h"

namespace singa::io {

/// False also if that cannot be found out.
bool IsFolder(const Path& path);

/// The paths in a folder, sorted. None if there is no such folder. Throws InputError if there is
/// one that cannot be listed.
std::vector<Path> EntriesOf(const Path& folder);
/// The same without throwing. On any failure, also for a missing folder, it sets `error` and
/// returns none.
std::vector<Path> EntriesOf(const Path& folder, std::error_code& error);

}  // namespace singa::io
