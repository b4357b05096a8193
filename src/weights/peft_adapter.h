#pragma once

// Reading the folder in which the PEFT library saves a LoRA adapter. Every failure is an
// InputError.

#include <set>
#include <string>

#include "io/model_folder.h"
#include "singa/job.pb.h"

namespace singa {

/// Returns the last parts of the modules' names, or all of each if those would fit other matrices
/// of `base` too.
std::set<std::string> ShortNamesOf(const std::set<std::string>& modules,
                                   const io::TensorFile& base);

/// Whether it has an adapter_config.json. It must then have no whole model too.
bool IsPeftAdapter(const io::ModelFolder& folder);

/// Returns the model that it names: a folder, or else one of the hub's. That is downloaded only if
/// the adapter is on the hub too and `cached` is false, and must otherwise be in the cache.
io::ModelFolder BaseOfPeftAdapter(const io::ModelFolder& folder, bool cached = false);

/// The key, in the metadata of an adapter that singa has exported, of the fingerprint of its base.
inline constexpr const char* kBaseFingerprintKey = "base_fingerprint";
/// Returns a hash of the first values of each of the base's tensors, whatever their type.
std::string FingerprintOfBase(const io::TensorFile& model);

/// Adds its tensors to those of its base, and gives the job the lora_conf that would train them.
void AddPeftAdapter(const io::ModelFolder& folder, JobProto& job, io::TensorFile& file);

}  // namespace singa
