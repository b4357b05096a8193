#pragma once

// Moving named tensors between a device and a safetensors file.

#include <map>
#include <string>
#include <vector>

#include "io/safetensors.h"
#include "singa/core/tensor.h"

namespace singa {

class ParamStore;

using NamedTensors = std::map<std::string, Tensor>;

NamedTensors ValuesOf(const ParamStore& params);
/// Without the state that is carried from batch to batch.
NamedTensors WeightsOf(const ParamStore& params);

/// Adds the tensors to `file`, each in row-major order.
void StoreTensors(const NamedTensors& tensors, io::TensorFile& file);

struct LoadSummary {
  std::vector<std::string> loaded;
  std::vector<std::string> missing;  ///< Not in the file.
  std::vector<std::string> unused;   ///< Only in the file.
};

/// Copies what the file has into the tensors of the same names. Throws InputError, starting with
/// `source`, if a shape or type does not fit or a value is NaN.
LoadSummary LoadTensors(const io::TensorFile& file, const std::string& source,
                        const NamedTensors& tensors);

}  // namespace singa
