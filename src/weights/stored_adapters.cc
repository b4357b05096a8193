#include "weights/stored_adapters.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "config/queries.h"
#include "core/ceil_divide.h"
#include "io/limits.h"
#include "net/adapters.h"
#include "ops/kernels/matmul.h"
#include "weights/model_file.h"

namespace singa {
namespace {

constexpr const char* kAdaptersKey = "singa.adapters";

void RequireFit(const Adapter& adapter, const io::TensorFile& file, const std::string& source) {
  const auto shape_of = [&](const std::string& name) -> const std::vector<int64_t>& {
    const auto found = file.tensors.find(name);
    Require(found != file.tensors.end() && found->second.shape.size() == 2 &&
                found->second.bytes.size() > 0,
            "{}: an adapter needs the matrix \"{}\", which the model lacks", source, name);
    return found->second.shape;
  };
  const std::vector<int64_t>& weight = shape_of(adapter.weight);
  const std::vector<int64_t>& down = shape_of(adapter.down);
  const std::vector<int64_t>& up = shape_of(adapter.up);
  const size_t outputs = adapter.transposed ? 1 : 0;
  Require(down[0] == up[1] && up[0] == weight[outputs] && down[1] == weight[1 - outputs],
          "{}: the adapter [{}, {}] [{}, {}] does not fit \"{}\", which is [{}, {}]", source, up[0],
          up[1], down[0], down[1], adapter.weight, weight[0], weight[1]);
}

io::StoredTensor Merged(const Adapter& adapter, const io::TensorFile& file,
                        const std::shared_ptr<Device>& cpu) {
  const auto matrix = [&](const std::string& name, float scale) {
    const io::StoredTensor& stored = file.tensors.at(name);
    std::vector<float> values = stored.ToFloats();
    for (float& value : values) value *= scale;
    return Tensor::FromValues({stored.shape[0], stored.shape[1]}, values, cpu);
  };
  const Tensor down = matrix(adapter.down, 1);
  const Tensor up = matrix(adapter.up, adapter.scale);
  const io::StoredTensor& weight = file.tensors.at(adapter.weight);
  const int64_t width = weight.shape[1];
  const auto read = [weight, width, cpu, left = adapter.transposed ? down.Transpose() : up,
                     right = adapter.transposed ? up.Transpose() : down](
                        uint64_t offset, std::span<std::byte> part) {
    const auto row_bytes = width * int64_t{sizeof(float)};
    const auto begin = static_cast<int64_t>(offset);
    const int64_t first = begin / row_bytes;
    const int64_t end = CeilDivide(begin + std::ssize(part), row_bytes);
    const Tensor rows = Tensor::FromValues(
        {end - first, width}, weight.ToFloats(first * width, (end - first) * width), cpu);
    ops::MatMul(left.Slice(0, first, end), right, {rows, Write::kAdd});
    rows.Carve(begin % row_bytes, {std::ssize(part)}, DType::kUInt8).Download(part);
  };
  return {"F32", weight.shape, {weight.shape[0] * width * sizeof(float), read}};
}

}  // namespace

void ListAdapters(std::span<const Adapter> adapters, io::TensorFile& file) {
  if (adapters.empty()) return;
  nlohmann::json list;
  for (const auto& [weight, down, up, transposed, scale] : adapters) {
    list.push_back(
        {{"weight", weight}, {"A", down}, {"B", up}, {"transposed", transposed}, {"scale", scale}});
  }
  file.metadata[kAdaptersKey] = list.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<Adapter> AdaptersIn(const io::TensorFile& file, const std::string& source) {
  std::vector<Adapter> adapters;
  const auto list = file.metadata.find(kAdaptersKey);
  if (list == file.metadata.end()) return adapters;
  try {
    for (const auto& entry :
         nlohmann::json::parse(io::IsShallowJson(list->second) ? list->second : "")) {
      adapters.push_back({entry.at("weight"), entry.at("A"), entry.at("B"), entry.at("transposed"),
                          entry.at("scale")});
    }
  } catch (const nlohmann::json::exception&) {
    Fail("{}: its {} is damaged", source, kAdaptersKey);
  }
  for (const Adapter& adapter : adapters) RequireFit(adapter, file, source);
  return adapters;
}

void MergeAdapters(io::TensorFile& file, const std::string& source) {
  const std::vector<Adapter> adapters = AdaptersIn(file, source);
  if (adapters.empty()) return;
  const std::shared_ptr<Device> cpu = Device::Open({.name = "cpu", .threads = 1});
  for (const Adapter& adapter : adapters) file.tensors[adapter.weight] = Merged(adapter, file, cpu);
  DropAdapters(file, source);
}

void DropAdapters(io::TensorFile& file, const std::string& source) {
  for (const Adapter& adapter : AdaptersIn(file, source)) {
    file.tensors.erase(adapter.down);
    file.tensors.erase(adapter.up);
  }
  file.metadata.erase(kAdaptersKey);
  JobProto job = JobOf(file, source);
  job.clear_lora_conf();
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    if (layer.has_pretrained_conf()) layer.mutable_pretrained_conf()->clear_base();
  }
  SetJob(job, file);
}

bool ContinuesAdapters(const JobProto& job, const JobProto& stored) {
  const LoraProto& own = job.lora_conf();
  const LoraProto& known = stored.lora_conf();
  return job.has_lora_conf() && !FreezesAny(job.neuralnet()) && own.rank() == known.rank() &&
         ScaleOf(own) == ScaleOf(known) &&
         std::ranges::is_permutation(own.targets(), known.targets()) &&
         std::ranges::is_permutation(own.train_fully(), known.train_fully());
}

}  // namespace singa
