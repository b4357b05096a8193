#pragma once

#include <string>
#include <vector>

#include "io/formats/store.h"

namespace singa::io {

/// SINGA 0.3's record file: key length, key, value length and value, back to back, the lengths as
/// little-endian uint64. Keys are ignored.
class KvFile final : public Store {
 public:
  /// Finds every record. A folder stands for its shard.dat. Throws InputError if the file is cut
  /// off or has no record.
  explicit KvFile(const Path& path);

  const Path& path() const override { return file_.path(); }
  int64_t size() const override { return std::ssize(values_); }
  void Read(int64_t index, std::string& value) const override;

 private:
  struct Extent {
    uint64_t offset, size;
  };

  InputFile file_;
  std::vector<Extent> values_;
};

/// Whether the file, or the folder's shard.dat, starts as a kvfile does.
bool IsKvFile(const Path& path);

}  // namespace singa::io
