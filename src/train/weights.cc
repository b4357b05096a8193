#include "train/weights.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "net/param_store.h"

namespace singa {
namespace {

void Load(const io::StoredTensor& stored, const Tensor& tensor) {
  Require(
      std::ranges::equal(stored.shape, tensor.shape()),
      "it is [{}] in the file, but {} in the net; to start it afresh, give its layer another name",
      fmt::join(stored.shape, ", "), tensor.shape());
  const std::vector<float> values = stored.ToFloats();
  Require(std::ranges::none_of(values, [](float value) { return std::isnan(value); }),
          "it holds NaN");
  tensor.Assign(values);
}

}  // namespace

NamedTensors ValuesOf(const ParamStore& params) {
  NamedTensors values;
  for (const Param* param : params.params()) values[param->name()] = param->data();
  return values;
}

NamedTensors WeightsOf(const ParamStore& params) {
  NamedTensors values = ValuesOf(params);
  std::erase_if(values,
                [&](const auto& entry) { return params.Find(entry.first)->spec().carried; });
  return values;
}

void StoreTensors(const NamedTensors& tensors, io::TensorFile& file) {
  for (const auto& [name, tensor] : tensors) {
    const Shape& shape = tensor.shape();
    file.tensors[name] =
        io::StoredTensor::FromFloats({shape.begin(), shape.end()}, tensor.ToVector());
  }
}

LoadSummary LoadTensors(const io::TensorFile& file, const std::string& source,
                        const NamedTensors& tensors) {
  LoadSummary summary;
  for (const auto& [name, tensor] : tensors) {
    const auto stored = file.tensors.find(name);
    (stored == file.tensors.end() ? summary.missing : summary.loaded).push_back(name);
    try {
      if (stored != file.tensors.end()) Load(stored->second, tensor);
    } catch (const InputError& error) {
      Fail("{}: cannot load \"{}\": {}", source, name, error.what());
    }
  }
  for (const auto& entry : file.tensors) {
    if (!tensors.contains(entry.first)) summary.unused.push_back(entry.first);
  }
  return summary;
}

}  // namespace singa
