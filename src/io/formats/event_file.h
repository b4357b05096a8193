#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "io/durable.h"

namespace singa::io {

/// Scalars over the steps of a run, in the format that TensorBoard reads.
class EventFile {
 public:
  struct Scalar {
    std::string tag;
    double value;
  };

  /// Starts a file that comes after the others in `folder`, and tells a reader to forget what those
  /// have from `first_step` on.
  EventFile(const Path& folder, int64_t first_step);

  void Append(int64_t step, std::span<const Scalar> scalars);

  /// Those that this class has written, the oldest first.
  static std::vector<Path> In(const Path& folder);

 private:
  OutputFile file_;
};

}  // namespace singa::io
