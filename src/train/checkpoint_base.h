#pragma once

// Frozen parameters are the same in all the checkpoints of a run. They are stored once beside them,
// in a base file that is named by its digest, and each checkpoint's model names that file.
// Those that are still a hub model's are not stored at all: the checkpoint names its commit.

#include <span>
#include <string>
#include <vector>

#include "io/formats/safetensors.h"

namespace singa {

/// Writes `base` into the folder, unless a sound copy is there, and names it in `model`. Throws
/// Error.
void SaveBase(const io::TensorFile& base, const io::Path& folder, io::TensorFile& model);

/// Takes the tensors of these names out of `model`, and notes there that the hub has them in that
/// model, which is named with its commit.
void LeaveToHub(const std::string& hub_model, std::span<const std::string> names,
                io::TensorFile& model);

/// Returns the name of the base file that a model needs. It is empty for one that is whole.
std::string BaseNameIn(const io::TensorFile& model);

/// Adds its shards' and its base's tensors to a model that was read from `path`, and returns the
/// base's. Throws InputError if that file is missing or has changed, and Error if the hub cannot
/// give its part.
io::TensorFile JoinBase(io::TensorFile& model, const io::Path& path);

/// Reads any safetensors file, and joins its base if it has one.
io::TensorFile ReadWeights(const io::Path& path);

/// Returns the base files in a folder of checkpoints.
std::vector<io::Path> BasesIn(const io::Path& folder);

}  // namespace singa
