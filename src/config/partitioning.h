#pragma once

// What a job's fields mean for the partitioning of its nets.

#include <memory>
#include <set>

#include "net/partition/partitioning.h"
#include "singa/job/job.h"
#include "train/exchange/topology.h"

namespace singa {

/// Whether it asks for more than sharing the samples of each batch.
bool AsksForPartitioning(const JobProto& job);

/// Those that its training net names.
std::set<int> LocationsOf(const JobProto& job);

/// Whether the layer's result depends on how a batch is cut.
bool NormalizesBatches(const LayerProto& layer);

/// In bytes, for each worker. 0 means none.
size_t MemoryLimitOf(const JobProto& job);

/// How a training batch is cut for a pipeline. The job alone fixes that, so that any number of
/// workers gives the same result.
struct MicroBatches {
  int64_t count = 1;
  int64_t size = 0;  ///< 0 if the batch is not cut.
};
/// Throws FieldError within the job.
MicroBatches MicroBatchesOf(const JobProto& job);

/// Throws FieldError within the job.
CostBasis CostBasisOf(const JobProto& job, const Topology& topology);

/// A new one for the nets of one worker, or null if they are not to be partitioned. Throws
/// InputError.
std::shared_ptr<Partitioning> PartitioningOf(const Job& job, const Topology& topology,
                                             comm::BlobChannel* blob_channel);

/// Removes the fields that only say where the layers run. The number of micro-batches stays, or is
/// filled in, where it changes the result.
void ForgetPartitioning(JobProto& job);

}  // namespace singa
