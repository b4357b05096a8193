#pragma once

#include "net/shard/shard_request.h"
#include "train/exchange/topology.h"

namespace singa {

class JobProto;

/// What cluster.shard means for that worker. Throws FieldError, within the job, if it asks for what
/// the rest of the job rules out.
ShardRequest ShardRequestOf(const JobProto& job, const Topology& topology, int worker);

}  // namespace singa
