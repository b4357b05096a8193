#pragma once

// Fitting a classifier's temperature and threshold on its validation scores.

#include <string>

#include "predict/scores/class_scores.h"
#include "singa/job.pb.h"

namespace singa {

class NeuralNet;

/// Throws FieldError within the job unless its `calibration`, if any, suits the net.
void RequireCalibration(const JobProto& job, const NeuralNet& validation_net);

/// Returns the settings of the loss that a job calibrates.
SoftmaxLossProto& CalibratedLossOf(JobProto& job);

/// Changes the settings of a loss that has given those scores, and returns a notice that says how.
std::string Calibrate(const CalibrationProto& conf, const ClassScores& scores,
                      SoftmaxLossProto& loss);

}  // namespace singa
