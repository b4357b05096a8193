#pragma once

#include <cstdint>
#include <vector>

namespace singa {

/// All that a Performance has collected, as a checkpoint stores it.
struct PerformanceTotals {
  int64_t samples = 0;
  std::vector<double> sums, counts;  ///< One per metric of the net.
};

}  // namespace singa
