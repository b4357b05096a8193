#pragma once

// Whether a model's net is still that of its family, so that another program can build it.

#include <map>
#include <string>

#include "io/formats/safetensors.h"
#include "singa/job.pb.h"

namespace singa::hub {

using Tensors = std::map<std::string, io::StoredTensor>;

/// Returns the name of the first layer that computes something else in the two, or nothing.
std::string FirstChangedLayer(LayerProto own, LayerProto published);

/// Throws InputError, which says that the layer of the model is not as in that family.
[[noreturn]] void RefuseLayer(const std::string& source, const std::string& layer,
                              const std::string& family);

/// Returns the parameters of the model's net, with any adapters merged as they are read. Throws
/// InputError if it lacks one.
Tensors MergedWeightsOf(io::TensorFile model, const std::string& source);

}  // namespace singa::hub
