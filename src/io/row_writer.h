#pragma once

#include <optional>
#include <span>
#include <string>

#include "io/durable.h"

namespace singa::io {

/// Replaces a file by rows that come a batch at a time. For one thread. A failure is an Error.
class RowWriter {
 public:
  enum class Format : uint8_t {
    kRaw,
    kLines,
    kKvFile,  ///< With the keys "0", "1", ...
  };

  RowWriter(const Path& path, Format format);

  void Append(std::span<const std::string> rows);

  /// Remembers where the file ends.
  void Mark() { mark_ = end_; }
  /// Takes back the rows since the last Mark. A pipe or a device keeps them.
  void Rewind();

 private:
  struct Position {
    int64_t rows = 0;
    uint64_t bytes = 0;
  };

  Format format_;
  OutputFile file_;
  Position end_, mark_;
};

}  // namespace singa::io
