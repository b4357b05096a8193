#pragma once

#include <memory>
#include <optional>

#include "io/durable.h"
#include "io/lazy_bytes.h"

namespace singa::io {

/// Holds bytes for later: the first few MiB in memory, and the rest in a file without a name, which
/// is gone with the last LazyBytes that refers to it. Every failure is an Error.
class Spool {
 public:
  /// The file will be in that folder, or without one in the system's temporary folder.
  explicit Spool(Path folder) : folder_(std::move(folder)) {}

  /// Keeps the `size` bytes that `produce` hands to its argument, piece by piece.
  LazyBytes Keep(uint64_t size, const std::function<void(const LazyBytes::Visitor&)>& produce);

 private:
  void OpenFile();

  Path folder_;
  uint64_t in_memory_ = 0;
  uint64_t in_file_ = 0;
  std::optional<OutputFile> writer_;
  std::shared_ptr<const InputFile> reader_;
};

}  // namespace singa::io
