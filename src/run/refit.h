#pragma once

// Training a run's model anew on its training and validation samples together.

#include <functional>

#include "singa/job/driver.h"

namespace singa {

using TrainOnce = std::function<RunResult(const Job&, const DeviceOptions&, const RunOptions&)>;

/// Trains the job in `options.folder`, and then its refit. Returns the first run's result with the
/// refit's model and test, or a result that is not finished.
RunResult TrainAndRefit(const Job& job, DeviceOptions device, RunOptions options,
                        const TrainOnce& train);

}  // namespace singa
