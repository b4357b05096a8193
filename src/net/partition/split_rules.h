#pragma once

#include <functional>
#include <vector>

#include "net/partition/plan.h"

namespace singa {

/// What a job's fields ask of each layer. docs/partitioning.md has the rules.
class SplitRules {
 public:
  /// The split that an earlier layer has been given.
  using Earlier = std::function<Split(size_t unit)>;

  /// `training` is as for PartitionPlan. All must outlive this.
  SplitRules(const NetProto& net, const ShapeOnlyNet& shapes, int workers,
             const PartitionPlan* training);

  /// Whether the job leaves choices to the cost model.
  bool automatic() const { return net_.auto_partition() && training_ == nullptr; }
  /// One split, or with automatic() those to choose from. Throws FieldError for an impossible
  /// request.
  std::vector<Split> OptionsFor(size_t number, const Earlier& earlier) const;

 private:
  using Unit = ShapeOnlyNet::Unit;

  Split BySamples() const;
  Split ByFeatures(const Unit& unit, const Split& source) const;
  bool Allows(const Split& split, const Unit& unit) const;
  std::optional<Split> AsInTraining(const Unit& unit) const;
  Split Demanded(const Unit& unit, const Split& source) const;
  Split Nearest(int dimension, const Unit& unit, const Split& source) const;

  const NetProto& net_;
  const ShapeOnlyNet& shapes_;
  const int workers_;
  const PartitionPlan* const training_;
  std::map<std::string, Split> trained_;  // By the layer's name.
  std::map<const Param*, int> uses_;      // Of each owner.
};

}  // namespace singa
