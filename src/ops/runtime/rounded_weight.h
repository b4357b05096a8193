#pragma once

#include <mutex>
#include <optional>

#include "singa/core/tensor.h"

namespace singa::ops {

/// The copy in bfloat16 of a float32 parameter that is not trained, which is therefore rounded once
/// and not in each pass. All the nets of a job share it, from any thread.
class RoundedWeight {
 public:
  explicit RoundedWeight(Tensor values) : values_(std::move(values)) {}

  /// Returns the copy, which gets its memory at the first call and its values from Refresh.
  Tensor Reserve();
  /// Rounds the values if there is a copy, and they have been assigned to since it was made.
  void Refresh();
  size_t bytes();

 private:
  const Tensor values_;
  std::mutex mutex_;  // Guards what follows.
  Tensor copy_;
  std::optional<uint64_t> version_;
};

}  // namespace singa::ops
