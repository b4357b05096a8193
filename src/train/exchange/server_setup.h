#pragma once

#include "comm/failure_monitor.h"
#include "train/exchange/server_protocol.h"
#include "train/exchange/topology.h"
#include "train/update/update_recipe.h"

namespace singa {

/// What a server must know of its job, for which it builds no net. What it refers to must outlive
/// the server.
struct ServerSetup {
  const JobProto& job;
  const Topology& topology;
  const comm::FailureMonitor& monitor;
  StepRange steps;
  int64_t first_step = 0;  ///< Of this run, which may be resuming.
  std::vector<ParamSlice> slices;
};

}  // namespace singa
