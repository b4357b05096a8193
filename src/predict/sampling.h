#pragma once

#include <span>
#include <string>
#include <vector>

#include "singa/job/model.h"

namespace singa {

/// Throws InputError for an option that is out of its range.
void RequireSamplingOptions(const GenerateOptions& options);

/// Chooses the token that follows `text`, by its scores, which it changes. `unit` is a random
/// number in (0, 1). Of equally likely tokens, the later counts as the likelier.
int64_t SampleToken(std::span<float> scores, std::span<const float> text,
                    const GenerateOptions& options, double temperature, double unit);

/// Collects a text up to the first of some stop strings.
class StoppingText {
 public:
  /// `stops` must outlive it.
  explicit StoppingText(std::span<const std::string> stops) : stops_(stops) {}

  /// Returns true if the text has now come to a stop string, which it then ends before.
  bool Append(std::string_view piece);
  /// Returns what it has not returned before, but unless the text is `whole`, not an end that may
  /// become a stop string.
  std::string_view Release(bool whole);
  const std::string& text() const { return text_; }

 private:
  std::span<const std::string> stops_;
  std::string text_;
  size_t released_ = 0;
};

}  // namespace singa
