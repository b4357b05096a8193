#pragma once

#include "io/file.h"
#include "singa/net/neural_net.h"
#include "singa/train/report.h"

namespace singa {

class JobProto;

/// Where the weights of a saved model go while it is evaluated.
enum class WeightsRoom : uint8_t {
  kOwn,          ///< In a second copy.
  kTrainingNet,  ///< In the place of the training net's, which are no longer needed.
};

/// Runs the job's validation or test on the weights of a model file, with the data and on the
/// device of `train_net`. A net that is partitioned is evaluated as a whole copy on the CPU. Throws
/// InputError if the weights do not fit the job.
Report EvaluateSavedModel(const io::Path& model, const JobProto& job, const NeuralNet& train_net,
                          NetPhase phase, WeightsRoom room);

}  // namespace singa
