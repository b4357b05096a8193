#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <thread>

#include "io/file.h"

namespace singa::io {

/// A file's bytes in memory, shared with the system's cache until they are written to.
///
/// They stay as they were, whatever happens to the file. A plain mapping would crash or change when
/// someone copies another file over it, so this holds a lease: the system then makes that writer
/// wait until the bytes have been moved into memory of their own.
class MappedFile {
 public:
  /// Returns null if there is no lease to be had, as for a file of another user's or on a network.
  static std::shared_ptr<MappedFile> Map(const InputFile& file);
  MappedFile(int descriptor, std::span<std::byte> bytes);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  /// A child process would have the mappings, and no thread to watch their leases.
  static void DetachAllBeforeFork();
  void WatchLease(const std::stop_token& stop);
  /// Replaces the mapping by a copy at the same address, and gives up the lease.
  void Detach();

  int descriptor_;  // -1 once it is detached.
  std::span<std::byte> bytes_;
  std::jthread watcher_;
};

}  // namespace singa::io
