#pragma once

#include <span>
#include <string>

#include "singa/train/report.h"

namespace singa {

/// As in "loss = 0.412000, accuracy = 0.850000".
std::string FormatMetrics(std::span<const Metric> metrics);

}  // namespace singa
