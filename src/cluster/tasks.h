#pragma once

// One process's part of each thing that a job can be run for.

#include "cluster/process_runtime.h"
#include "singa/job/inspect.h"

namespace singa {

/// `options.folder` is not empty. `on_claim` may be. It is called once the folder holds no other
/// run, so that resuming from there on continues this one.
RunResult TrainHere(const ProcessConfig& config, const RunOptions& options,
                    const std::function<void()>& on_claim = {});

BenchResult BenchHere(const ProcessConfig& config, const BenchOptions& options);

}  // namespace singa
