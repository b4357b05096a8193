// What a job takes from the files in its checkpoint_path.
#pragma once

#include <span>
#include <vector>

#include "io/safetensors.h"
#include "singa/job/job.h"
#include "singa/net/neural_net.h"

namespace singa {

/// Each is a safetensors file, or else a checkpoint of SINGA 0.3.
std::vector<io::Path> FirstWeightFiles(const Job& job);

/// Loads such files over the first values. Returns the whole tensors of which other workers hold
/// a part. Throws InputError.
io::TensorFile LoadWeightFiles(std::span<const io::Path> files, const NeuralNet& net,
                               const NoticeCallback& on_notice);

/// The same for the job's files, by the rules of its weights_conf. Only training starts anything
/// afresh.
io::TensorFile LoadFirstWeights(const Job& job, const NeuralNet& net,
                                const NoticeCallback& on_notice);

}  // namespace singa
