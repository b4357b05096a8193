#pragma once

// Starting a job's processes on this machine, and seeing them through. However these return, none
// of the processes is left.

#include "cluster/tasks.h"

namespace singa {

/// After a process has died or fallen silent, they all go back to the last checkpoint.
RunResult SuperviseTraining(const ProcessConfig& config, const Topology& topology,
                            const RunOptions& options);

BenchResult SuperviseBench(const ProcessConfig& config, const Topology& topology,
                           const BenchOptions& options);

}  // namespace singa
