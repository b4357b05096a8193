#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "singa/core/export.h"

namespace singa {

struct Metric {
  std::string name;
  double value = 0;
};

/// The metrics of some training steps, or of one evaluation. A plain value, whose calls cannot
/// fail, and which threads may share while none changes it.
struct SINGA_API Report {
  int64_t step = 0;
  std::string phase;  ///< "train", "val" or "test".
  int64_t samples = 0;
  std::vector<Metric> metrics;

  std::optional<double> Find(std::string_view name) const;

  /// As in "Test @ step 100  loss = 0.412000, accuracy = 0.850000 (10000 samples)".
  std::string ToString() const;
  /// One line of metrics.jsonl, without its newline.
  std::string ToJson() const;
};

/// As in "loss = 0.412000, accuracy = 0.850000".
SINGA_API std::string FormatMetrics(const std::vector<Metric>& metrics);

}  // namespace singa
