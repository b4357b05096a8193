#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "net/param_store.h"
#include "net/partition/split.h"

namespace singa {

/// One output on its way from where it is made to where some layers need it.
struct Transfer {
  size_t unit = 0;
  size_t output = 0;
  Sharding from, to;
  bool gradient = false;  ///< Whether one comes back.
  size_t first_reader = 0;
};

/// Where everything in a net lies and what must travel, given the split of each layer. Every worker
/// comes to the same plan.
class PartitionPlan {
 public:
  /// `training` is the plan that has placed the parameters, or null if this is that. Throws
  /// FieldError if layers that share a parameter do not agree on where it is.
  PartitionPlan(std::shared_ptr<const ShapeOnlyNet> shapes, std::vector<Split> splits,
                const PartitionPlan* training);

  const ShapeOnlyNet& shapes() const { return *shapes_; }
  int workers() const { return splits_.front().workers; }
  const Split& split(size_t unit) const { return splits_[unit]; }
  /// Whether the workers only share the samples, which needs no plan.
  bool by_samples() const;

  /// In the order of their first readers.
  std::span<const Transfer> transfers() const { return transfers_; }
  /// The number of the one that feeds that input, unless each worker has what it needs.
  std::optional<size_t> TransferInto(size_t unit, size_t input) const {
    return feeds_[unit][input];
  }
  const std::map<std::string, ParamSharding>& param_shardings() const { return param_shardings_; }

  /// How many micro-batches the worker starts before it finishes the first: one more than there are
  /// stages after it.
  int LeadOf(int worker) const { return leads_[worker]; }
  /// How many of them it has in flight, of those that a step has.
  int64_t DepthOf(int worker) const {
    return std::min<int64_t>(LeadOf(worker), shapes_->net().options().micro_batches);
  }

 private:
  void FindTransfers();
  void PlaceParams();
  void RequireParamsOf(const PartitionPlan& training) const;
  void FindLeads();

  std::shared_ptr<const ShapeOnlyNet> shapes_;
  std::vector<Split> splits_;
  std::vector<Transfer> transfers_;
  std::vector<std::vector<std::optional<size_t>>> feeds_;
  std::map<std::string, ParamSharding> param_shardings_;
  std::vector<int> leads_;
};

}  // namespace singa
