#pragma once

#include <memory>
#include <span>
#include <string>

#include "io/file.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): it is zlib's.

namespace singa::io {

/// Reads a file through zlib, which passes one that is not gzipped through as it is. Every failure
/// is an InputError that names it.
class GzipReader {
 public:
  explicit GzipReader(const Path& path);

  const std::string& name() const { return name_; }
  /// Returns how many bytes it got, which is fewer than fit only at the end. At most 1 GiB may fit.
  size_t ReadSome(std::span<char> bytes);
  /// Whether the gzip data has ended before its checksum.
  bool cut_off() const { return cut_off_; }

 private:
  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
  bool cut_off_ = false;
};

}  // namespace singa::io
