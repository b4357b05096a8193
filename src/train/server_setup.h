#pragma once

#include "comm/watch.h"
#include "train/server_protocol.h"
#include "train/topology.h"
#include "train/update_recipe.h"

namespace singa {

/// What a server must know of its job, for which it builds no net. What it refers to must outlive
/// the server.
struct ServerSetup {
  const JobProto& job;
  const Topology& topology;
  const comm::Watch& watch;
  StepRange steps;
  int64_t first_step = 0;  ///< Of this run, which may be resuming.
  std::vector<ParamSlice> slices;
};

}  // namespace singa
