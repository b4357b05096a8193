#pragma once

#include <cstdint>

#include "singa/train/worker.h"
#include "train/worker_observer.h"

namespace singa {

/// Of all the groups together.
int64_t SamplesPerStepOf(const NeuralNet& train_net);

/// The step at which a job ends. On the way to `from`, steps may have had another size. Throws
/// FieldError within the job.
int64_t EndOf(const JobProto& job, const NeuralNet& train_net, const RunPosition& from = {});

}  // namespace singa
