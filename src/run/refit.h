#pragma once

// Training a run's model anew on its training and validation samples together.

#include <functional>

#include "singa/job/driver.h"

namespace singa {

using TrainOnce = std::function<RunResult(const Job&, const RunOptions&)>;

/// Follows the finished run `validated`, which is in `options.folder`. Returns that run's result
/// with the new model and its test, or a result that is not finished.
RunResult Refit(const Job& job, const RunOptions& options, const DeviceOptions& device,
                RunResult validated, const TrainOnce& train);

}  // namespace singa
