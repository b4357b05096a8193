#pragma once

#include <string>

#include "net/partition/outline.h"
#include "net/partition/spread.h"

namespace singa {

/// How the workers of a group share one layer, and what that means for its tensors.
struct Split {
  PartitionType type = PartitionType::kSamples;
  int workers = 1;
  int location = 0;     ///< Of a whole layer.
  int64_t units = 1;    ///< How many samples, or units of features, there are to deal.
  bool pinned = false;  ///< A `location` has put it there, so the layers after it follow.

  static Split Whole(int workers, int location = 0, bool pinned = false) {
    return {PartitionType::kWhole, workers, location, 1, pinned};
  }

  bool Runs(int worker) const { return type != PartitionType::kWhole || worker == location; }
  /// The samples, or units of features, that are that worker's.
  Interval UnitsOf(int worker) const { return Along(0).UnitsOf(worker); }
  /// How much of the layer's work is that worker's.
  double ShareOf(int worker) const;

  /// An input layer has copies, as each worker can read the data itself.
  Spread OfOutputs(const Outline::Unit& unit) const;
  Spread OfInput(const Outline::Unit& unit, size_t input) const;
  Spread OfParam(const Param& param) const;

  /// As LayerSummary::split has it.
  std::string ToString() const;

  auto operator<=>(const Split&) const = default;

 private:
  Spread Along(size_t axis, int64_t runs = 1) const;
  Spread Undivided() const;
};

/// Why the layer cannot be shared in that way, or nothing if it can.
std::string ObstacleTo(const Split& split, const Outline& outline, const Outline::Unit& unit);

}  // namespace singa
