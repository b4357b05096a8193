#pragma once

#include "io/file.h"
#include "singa/net/neural_net.h"
#include "singa/train/report.h"

namespace singa {

class JobProto;
class Scorer;

/// Why a saved model is evaluated.
enum class SavedModelUse : uint8_t {
  kComparison,  ///< Training goes on, so the weights need a second copy.
  kResult,      ///< The weights replace the training net's, and output layers write their rows.
};

/// Runs the job's validation or test on the weights of a model file, with the data and on the
/// device of `train_net`. A net that is partitioned is evaluated as a whole copy on the CPU. Throws
/// InputError if the weights do not fit the job. A `scorer` sees each batch.
Report EvaluateSavedModel(const io::Path& model, const JobProto& job, const NeuralNet& train_net,
                          NetPhase phase, SavedModelUse use, Scorer* scorer = nullptr);

/// Tests a finished run's model on its job's test data, on the first of the run's devices.
Report TestModelOfRun(const io::Path& model, DeviceOptions device);

}  // namespace singa
