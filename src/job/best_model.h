#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "io/safetensors.h"
#include "singa/train/report.h"

namespace singa {

/// Keeps the model with the highest validation accuracy, and among equals the lowest loss. The file
/// holds its own score, so that the two cannot disagree after a crash.
class BestModel {
 public:
  /// Takes up the score of a sound file that is already there.
  explicit BestModel(io::Path path);

  /// Saves `snapshot()` if `validation` is the best so far.
  void Offer(const Report& validation, const std::function<io::TensorFile()>& snapshot);

  /// That of the best so far, if there is one.
  std::optional<int64_t> step() const { return score_ ? std::optional(step_) : std::nullopt; }

 private:
  using Score = std::pair<double, double>;  ///< Accuracy, and the negated loss.

  io::Path path_;
  std::optional<Score> score_;
  int64_t step_ = 0;
  int64_t samples_ = 0;  // That it was measured on.
};

}  // namespace singa
