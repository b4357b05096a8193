#pragma once

// What a partitioned training step costs. docs/partitioning.md states the model.

#include <vector>

#include "net/partition/plan.h"
#include "net/shard/shard_request.h"

namespace singa {

/// What the model knows of a job beyond its net.
struct CostBasis {
  double bytes_per_second = 1;
  double latency = 0;  ///< Of a message, in seconds.
  double flops_per_second = 1;
  double memory_limit = 0;  ///< Of a worker, in bytes. 0 means none.
  double evaluation_ratio =
      0;            ///< The rows of all the evaluation nets over those of a training net.
  int slots = 0;    ///< How many values the updater keeps for each of a parameter's.
  int servers = 0;  ///< Of a server group. 0 means all-reduce.
  int64_t bucket_elements = 1;
  double code_ratio = 1;  ///< The size of a gradient that travels over that of a plain one.
  bool sparse = false;    ///< Whether that is too irregular to be summed on its way.
  ShardRequest shard = {};
};

/// Of one worker in one step.
struct Cost {
  double flops = 0;
  double bytes_sent = 0;
  double seconds = 0;

  Cost& operator+=(const Cost& other);
};

class CostModel {
 public:
  /// Both must outlive this.
  CostModel(const CostBasis& basis, const ShapeOnlyNet& shapes) : basis_(basis), shapes_(shapes) {}

  /// The passes of a layer, without its parameters.
  Cost OfLayer(const ShapeOnlyNet::Unit& unit, const Split& split, int worker) const;
  /// Updating a parameter, and its way to any servers.
  Cost OfParam(const Param& owner, const Sharding& sharding, int worker) const;
  /// Summing so much of the gradient that all workers hold, unless servers do.
  Cost OfAllReduce(int64_t elements, int workers) const;
  Cost OfTransfer(const Transfer& transfer, int worker) const;

  struct Step {
    std::vector<Cost> workers;
    double seconds = 0;
  };
  Step OfStep(const PartitionPlan& plan) const;

 private:
  Cost OfSum(double bytes, int workers) const;
  Cost OfMeeting(const PartitionPlan& plan) const;
  /// Of an all-reduce whose workers all have the whole net, and whose passes take that long.
  Step OfDataParallelStep(const PartitionPlan& plan, std::vector<Cost> passes,
                          double seconds) const;
  double micro_batches() const;

  const CostBasis& basis_;
  const ShapeOnlyNet& shapes_;
};

}  // namespace singa
