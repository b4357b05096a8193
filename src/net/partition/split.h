#pragma once

#include <string>

#include "net/partition/shape_only_net.h"
#include "net/partition/sharding.h"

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
  Sharding OfOutputs(const ShapeOnlyNet::Unit& unit) const;
  Sharding OfInput(const ShapeOnlyNet::Unit& unit, size_t input) const;
  Sharding OfParam(const Param& param) const;

  /// As LayerSummary::split has it.
  std::string ToString() const;

  auto operator<=>(const Split&) const = default;

 private:
  Sharding Along(size_t axis, int64_t runs = 1) const;
  Sharding Undivided() const;
};

/// Why the layer cannot be shared in that way, or nothing if it can.
std::string ObstacleTo(const Split& split, const ShapeOnlyNet& shapes,
                       const ShapeOnlyNet::Unit& unit);

}  // namespace singa
