#include "train/weights.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "comm/collective.h"
#include "core/check.h"
#include "net/param_store.h"
#include "train/update_parts.h"

namespace singa {
namespace {

void Load(const std::string& name, const io::StoredTensor& stored, const Held& held) {
  if (!std::ranges::equal(stored.shape, held.whole)) {
    const bool transposed = stored.shape.size() == 2 &&
                            std::ranges::equal(std::views::reverse(stored.shape), held.whole);
    const size_t dot = name.rfind('.');
    Fail(
        "it is [{}] in the file, but {} in the net; {}to start it afresh, write weights_conf {{ "
        "fresh: \"{}\" }}, or give its layer another name",
        fmt::join(stored.shape, ", "), held.whole,
        transposed ? "to load it, change its layer's `transpose`; " : "",
        dot == std::string::npos ? name : name.substr(0, dot) + ".*");
  }
  const std::vector<float> values = stored.ToFloats();
  Require(std::ranges::none_of(values, [](float value) { return std::isnan(value); }),
          "it holds NaN");
  held.Assign(values);
}

/// `tensor_of` is given the worker's own part of the parameter.
template <typename TensorOf>
Held HeldOf(const Param& whole, const ParamStore& params, const TensorOf& tensor_of) {
  const Param* const own = params.Find(whole.name());
  return {own != nullptr ? tensor_of(*own) : Tensor(), whole.shape(),
          params.HoldingOf(whole.name()).spread, params.worker()};
}

/// From every worker's part, as the bytes of its floats.
io::StoredTensor Assemble(const Held& held, std::span<const std::string> parts) {
  io::StoredTensor whole = io::StoredTensor::FromFloats({held.whole.begin(), held.whole.end()}, {});
  whole.bytes.resize(held.whole.elements() * sizeof(float));
  for (int worker = 0; worker < std::ssize(parts); ++worker) {
    Require<Error>(
        parts[worker].size() == held.spread.ElementsOf(held.whole, worker) * sizeof(float),
        "worker {} has another net than worker 0", worker);
    size_t taken = 0;
    for (const Interval& place : held.spread.PlacesOf(held.whole, worker))
      taken += parts[worker].copy(&whole.bytes[place.begin * sizeof(float)],
                                  place.size() * sizeof(float), taken);
  }
  return whole;
}

}  // namespace

void Held::Assign(std::span<const float> values) const {
  if (is_whole()) {
    tensor.Assign(values);
  } else if (tensor.defined()) {
    tensor.Assign(spread.Take(whole, values, worker));
  }
}

NamedTensors ValuesOf(const ParamStore& params) {
  NamedTensors values;
  for (const Param* param : params.whole().params())
    values[param->name()] = HeldOf(*param, params, [](const Param& own) { return own.data(); });
  return values;
}

NamedTensors WeightsOf(const ParamStore& params) {
  NamedTensors values = ValuesOf(params);
  std::erase_if(
      values, [&](const auto& entry) { return params.whole().Find(entry.first)->spec().carried; });
  return values;
}

NamedTensors ViewsIn(const Tensor& flat, const ParamStore& params, const std::string& suffix) {
  NamedTensors views;
  for (const Param* param : params.whole().params()) {
    if (!param->trainable()) continue;
    views[param->name() + suffix] =
        HeldOf(*param, params, [&](const Param& own) { return params.ViewIn(flat, own); });
  }
  return views;
}

NamedTensors StateOf(const UpdateParts& updater, const ParamStore& params) {
  NamedTensors state;
  for (size_t i = 0; i < updater.slots().size(); ++i)
    state.merge(ViewsIn(updater.slots()[i], params, "/" + updater.slot_names()[i]));
  return state;
}

void GatherTensors(comm::Collective& group, const NamedTensors& tensors, io::TensorFile& gathered) {
  for (const auto& [name, held] : tensors) {
    if (held.is_whole()) continue;
    const std::vector<float> own =
        held.tensor.defined() ? held.tensor.ToVector() : std::vector<float>();
    const std::vector<std::string> parts =
        group.Share({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(float)}, 0);
    if (group.rank() == 0) gathered.tensors[name] = Assemble(held, parts);
  }
}

void StoreTensors(const NamedTensors& tensors, io::TensorFile& file,
                  const io::TensorFile& gathered) {
  for (const auto& [name, held] : tensors) {
    Require<Error>(held.is_whole() || gathered.tensors.contains(name),
                   "\"{}\" lies on other workers, and has not been gathered", name);
    file.tensors[name] = held.is_whole()
                             ? io::StoredTensor::FromFloats({held.whole.begin(), held.whole.end()},
                                                            held.tensor.ToVector())
                             : gathered.tensors.at(name);
  }
}

const Param* FindNonFinite(const io::TensorFile& file, const ParamStore& params) {
  for (const Param* param : params.whole().params()) {
    const auto stored = file.tensors.find(param->name());
    if (stored == file.tensors.end()) continue;
    if (!std::ranges::all_of(stored->second.ToFloats(),
                             [](float value) { return std::isfinite(value); }))
      return param;
  }
  return nullptr;
}

LoadSummary LoadTensors(const io::TensorFile& file, const std::string& source,
                        const NamedTensors& tensors) {
  LoadSummary summary;
  for (const auto& [name, tensor] : tensors) {
    const auto stored = file.tensors.find(name);
    (stored == file.tensors.end() ? summary.missing : summary.loaded).push_back(name);
    try {
      if (stored != file.tensors.end()) Load(name, stored->second, tensor);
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
