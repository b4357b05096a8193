#pragma once

#include <chrono>

#include "io/formats/event_file.h"
#include "singa/train/worker.h"

namespace singa {

/// What a run shows in TensorBoard. docs/reports.md lists the tags.
class RunEvents {
 public:
  /// The worker must outlive it. The reports before `first_step` are those of an earlier attempt.
  RunEvents(const io::Path& folder, const Worker& worker, int64_t first_step);

  /// `trained` is the time that this attempt's steps have taken so far, without its first.
  void Append(const Report& report, std::chrono::duration<double> trained);

 private:
  using Scalars = std::vector<io::EventFile::Scalar>;

  void AddNorms(Scalars& scalars) const;

  const Worker& worker_;
  io::EventFile file_;
  // At the last training report.
  int64_t step_;
  std::chrono::duration<double> trained_{};
};

}  // namespace singa
