#pragma once

// An estimate of a worker's memory that needs no net to be built, and errs on the high side.

#include "net/partition/cost.h"

namespace singa {

/// In bytes.
struct Footprint {
  double params = 0;   ///< With their gradients and the updater's state.
  double loaded = 0;   ///< What the input layers hold.
  double kept = 0;     ///< Activations, as if the backward pass read them all.
  double passing = 0;  ///< The most that one layer needs while it runs, with its gradients.

  static Footprint OfParam(const Param& owner, const Sharding& sharding, int worker,
                           const CostBasis& basis);
  static Footprint OfLayer(const ShapeOnlyNet& shapes, const ShapeOnlyNet::Unit& unit,
                           const Split& split, int worker);
  static Footprint OfTransfer(const ShapeOnlyNet& shapes, const Transfer& transfer, int worker);
  /// Its activations are those of all the micro-batches in flight.
  static Footprint OfWorker(const PartitionPlan& plan, int worker, const CostBasis& basis);

  Footprint& operator+=(const Footprint& other);

  int64_t depth = 1;  ///< How many instances of the training net there are.

  double Training() const { return static_cast<double>(depth) * (loaded + kept + passing); }
  double Evaluation(const CostBasis& basis) const {
    return basis.evaluation_ratio * (loaded + passing);
  }
  double Total(const CostBasis& basis) const { return params + Training() + Evaluation(basis); }
};

}  // namespace singa
