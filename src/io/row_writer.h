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

 private:
  Format format_;
  OutputFile file_;
  int64_t count_ = 0;
};

}  // namespace singa::io
