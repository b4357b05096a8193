#pragma once

#include "run/training.h"
#include "train/checkpoint.h"

namespace singa {

/// As in "60000 training samples on cpu (2 threads)".
std::string ConditionsOf(const NeuralNet& train_net);

/// A resumed run has the frozen parameters of its checkpoint, whatever its job names by now. This
/// has `job` say of its published model what `saved` says, and returns whether that has changed it.
bool KeepOrigin(const JobProto& saved, JobProto& job);

/// Puts the nets, the updater and the worker where the checkpoint left them. `model` is the start
/// of this run's model file: a notice says where its job differs from the checkpoint's. Throws
/// InputError, starting with `source`, if the checkpoint does not fit the job or its training data.
void Resume(const Checkpoint& checkpoint, const std::string& source, const io::TensorFile& model,
            Training& training, const NoticeCallback& on_notice);

}  // namespace singa
