#pragma once

// The adapters in a model's file, which lists them so that they can be merged without its net.

#include <span>
#include <string>
#include <vector>

#include "io/formats/safetensors.h"
#include "net/layer_state.h"

namespace singa {

/// Lists them in the file's metadata, unless there are none.
void ListAdapters(std::span<const Adapter> adapters, io::TensorFile& file);
/// Throws InputError, starting with `source`, if the list is damaged or does not fit the tensors.
std::vector<Adapter> AdaptersIn(const io::TensorFile& file, const std::string& source);

/// Makes it a model without adapters that computes the same. Each adapted weight becomes float32,
/// and is merged when it is read. Throws as AdaptersIn does.
void MergeAdapters(io::TensorFile& file, const std::string& source);

/// Makes it the model that its adapters were added to. Throws in the same way.
void DropAdapters(io::TensorFile& file, const std::string& source);

/// Whether `job` has the same adapters as the model's job, and so can go on training those.
bool ContinuesAdapters(const JobProto& job, const JobProto& stored);

}  // namespace singa
