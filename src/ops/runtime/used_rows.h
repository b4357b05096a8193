#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace singa::ops {

/// The rows of an embedding's table whose gradient may not be zero. The CPU clears and updates only
/// those.
class UsedRows {
 public:
  UsedRows(int64_t entries, int64_t width) : width_(width), listed_(entries) {
    rows_.reserve(entries);
  }

  int64_t width() const { return width_; }
  std::span<const int64_t> rows() const { return rows_; }

  void Add(int64_t row) {
    if (!listed_[row]) rows_.push_back(row);
    listed_[row] = true;
  }

  void Clear() {
    for (const int64_t row : rows_) listed_[row] = false;
    rows_.clear();
  }

 private:
  int64_t width_;
  std::vector<bool> listed_;
  std::vector<int64_t> rows_;
};

}  // namespace singa::ops
