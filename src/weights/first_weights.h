// What a job takes from its published model, and from the files in its checkpoint_path.
#pragma once

#include <span>
#include <vector>

#include "io/formats/safetensors.h"
#include "singa/job/job.h"
#include "singa/net/neural_net.h"

namespace singa {

/// Each is a safetensors file, a published model, or else a checkpoint of SINGA 0.3.
std::vector<io::Path> FirstWeightFiles(const Job& job);

/// Reads one of the first two kinds. Adapters are merged unless the job goes on training them,
/// which it can only if no file comes after this one. A job with layers of its own gets a published
/// model's tensors under the names in its files.
io::TensorFile ReadFirstWeights(const JobProto& job, const io::Path& file, bool last = true);

/// Loads the files of a checkpoint of SINGA 0.3 over the first values. Returns the whole tensors of
/// which other workers hold a part. Throws InputError.
io::TensorFile LoadWeightFiles(std::span<const io::Path> files, const NeuralNet& net,
                               const NoticeCallback& on_notice);

/// The same for the job's files, by the rules of its weights_conf. Only training starts anything
/// afresh, and a parameter that is neither loaded nor `fresh` is an error.
io::TensorFile LoadFirstWeights(const Job& job, const NeuralNet& net,
                                const NoticeCallback& on_notice);

/// Gives a net that does not train all its values from a model. A parameter that belongs to a
/// training-only layer, in this net or in `lender`, may be read in another shape, which `file` then
/// has too. Throws InputError, starting with `source`.
void LoadWeights(io::TensorFile& file, const std::string& source, const NeuralNet& net,
                 const NeuralNet* lender = nullptr);

}  // namespace singa
