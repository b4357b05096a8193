#pragma once

// A run that starts from a model must not validate on what that model has been trained on.

#include <string>

#include "data/catalog.h"
#include "io/formats/safetensors.h"
#include "singa/core/error.h"

namespace singa {

class JobProto;

/// The model that a run starts from or resumes.
struct BaseModel {
  const io::TensorFile& file;
  std::string source;  ///< For messages.
  bool resuming = false;
  bool keeps_head = true;  ///< False if the job lists its last layer as `fresh`.
};

/// Gives the input `heir` the validation split of `known`, its counterpart in the model, unless it
/// writes its own. Throws FieldError within the layer if its fraction would leak.
void InheritSplit(const BaseModel& base, const LayerProto& known, LayerProto& heir);

/// A text holds out its end, so a larger fraction of the same text reaches into what was trained
/// on. Throws FieldError within the job for that.
void RequireUntrainedText(const JobProto& job, const BaseModel& base);

/// Returns what `read` does, or nothing if it throws InputError. The process that loads the values
/// says why, and another process need not have the file.
template <typename Read>
auto IfReadable(const Read& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace singa
