#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "data/image/image_check.h"
#include "io/durable.h"

namespace singa::data {

/// The facts of one folder's or list's sound files, in the user's cache folder. They go by the
/// files' stamps, so a file that has changed is not found. Losing them only costs time, so nothing
/// here fails for a cache that is damaged or cannot be written.
class CheckCache {
 public:
  using Entries = std::unordered_map<uint64_t, ImageFacts>;

  explicit CheckCache(const std::string& source);

  Entries Load() const;
  /// Waits until no other process is checking the same source, and calls `meanwhile` often. The
  /// others then wait for as long as this object lives.
  void Lock(const std::function<void()>& meanwhile);
  void Save(const Entries& entries) const;

 private:
  io::Path path_;  // Empty if the user has no cache folder.
  std::unique_ptr<io::OutputFile> lock_;
};

}  // namespace singa::data
