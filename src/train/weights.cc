#include "train/weights.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

#include "comm/collective.h"
#include "core/bfloat16.h"
#include "core/ceil_divide.h"
#include "core/check.h"
#include "core/dry_run_pool.h"
#include "core/tensor_access.h"
#include "io/spool.h"
#include "net/param_store.h"
#include "train/update/update_parts.h"

namespace singa {
namespace {

const char* StoredTypeOf(const Tensor& tensor) {
  return tensor.dtype() == DType::kBFloat16 ? "BF16" : "F32";
}

void Load(const std::string& name, const io::StoredTensor& stored, const Held& held) {
  if (!std::ranges::equal(stored.shape, held.whole)) {
    const bool transposed = stored.shape.size() == 2 &&
                            std::ranges::equal(std::views::reverse(stored.shape), held.whole);
    const size_t dot = name.rfind('.');
    Fail(
        "it is [{}] in the file, but {} in the net; {}to start it afresh, write weights_conf {{ "
        "fresh: \"{}\" }}",
        fmt::join(stored.shape, ", "), held.whole,
        transposed ? "to load it, change its layer's `transpose`; " : "",
        dot == std::string::npos ? name : name.substr(0, dot) + ".*");
  }
  const Tensor& tensor = held.tensor;
  if (held.is_whole() && tensor.IsDense() && stored.dtype == StoredTypeOf(tensor) &&
      stored.IsFinite()) {
    const bool mapped = TensorAccess::IsBorrowed(tensor);
    if (!DryRunPool::Spares(tensor) && !(mapped && stored.bytes.IsMappedAt(tensor.address())))
      CopyBytes(stored.bytes, tensor);
    return;
  }
  int64_t first = 0;
  for (const Held& block : held.Blocks()) {
    const std::vector<float> values = stored.ToFloats(first, block.whole.elements());
    Require(std::ranges::none_of(values, [](float value) { return std::isnan(value); }),
            "it holds NaN");
    const auto fits = [](float value) { return FromBFloat16(ToBFloat16(value)) == value; };
    Require(tensor.dtype() != DType::kBFloat16 || std::ranges::all_of(values, fits),
            "the net keeps it as bfloat16, like the file that it was built for, and these values "
            "have more digits");
    block.Assign(values);
    first += block.whole.elements();
  }
}

/// `tensor_of` is given the worker's own part of the parameter.
template <typename TensorOf>
Held HeldOf(const Param& whole, const ParamStore& params, const TensorOf& tensor_of) {
  const Param* const own = params.Find(whole.name());
  return {own != nullptr ? tensor_of(*own) : Tensor(), whole.shape(),
          params.ShardingOf(whole.name()).sharding, params.worker()};
}

Held HeldOf(const Param& param, const Piece& piece) {
  return {.tensor = piece.elements, .whole = param.shape(), .piece = piece};
}

/// The bytes of the whole, from every worker's part.
std::string Assemble(const Held& held, std::span<const std::string> parts) {
  if (held.piece) {
    std::string whole = fmt::to_string(fmt::join(parts, ""));
    const size_t element_bytes = SizeOf(held.tensor.dtype());
    Require<Error>(whole.size() == held.whole.elements() * element_bytes,
                   "a worker has another net than worker 0");
    if (held.piece->channels > 1)
      ToRowMajor(std::as_writable_bytes(std::span(whole)), held.whole.Sample().elements(),
                 held.piece->channels, element_bytes);
    return whole;
  }
  std::string whole(held.whole.elements() * sizeof(float), '\0');
  for (int worker = 0; worker < std::ssize(parts); ++worker) {
    Require<Error>(
        parts[worker].size() == held.sharding.ElementsOf(held.whole, worker) * sizeof(float),
        "worker {} has another net than worker 0", worker);
    size_t taken = 0;
    for (const Interval& place : held.sharding.PlacesOf(held.whole, worker))
      taken += parts[worker].copy(&whole[place.begin * sizeof(float)], place.size() * sizeof(float),
                                  taken);
  }
  return whole;
}

io::StoredTensor Stored(const char* dtype, const Shape& shape, io::LazyBytes bytes) {
  return {dtype, {shape.begin(), shape.end()}, std::move(bytes)};
}

/// The tensor's elements in row-major order, as they are when they are read.
io::LazyBytes LiveBytesOf(const Tensor& tensor) {
  return {tensor.bytes(), [tensor](uint64_t offset, std::span<std::byte> part) {
            if (tensor.IsDense()) {
              tensor.Carve(offset, {std::ssize(part)}, DType::kUInt8).Download(part);
              return;
            }
            const auto row = static_cast<int64_t>(tensor.bytes()) / tensor.shape()[0];
            const auto begin = static_cast<int64_t>(offset);
            const std::vector<float> rows =
                tensor.Slice(0, begin / row, CeilDivide(begin + std::ssize(part), row)).ToVector();
            const bool narrow = tensor.dtype() == DType::kBFloat16;
            std::vector<uint16_t> halves(narrow ? rows.size() : 0);
            if (narrow) std::ranges::transform(rows, halves.begin(), ToBFloat16);
            const std::span<const std::byte> bytes =
                narrow ? std::as_bytes(std::span(halves)) : std::as_bytes(std::span(rows));
            std::memcpy(part.data(), bytes.data() + begin % row, part.size());
          }};
}

/// Cuts a tensor whose rows are all spread alike.
void AddBlocks(const Held& held, std::vector<Held>& blocks) {
  const int64_t rows = held.whole[0];
  const int64_t row_bytes = held.whole.Sample().elements() * int64_t{sizeof(float)};
  const int64_t step = std::max<int64_t>(1, int64_t{io::LazyBytes::kChunkBytes} / row_bytes);
  for (int64_t begin = 0; begin < rows; begin += step) {
    const int64_t end = std::min(begin + step, rows);
    Held& block = blocks.emplace_back(held);
    block.whole[0] = end - begin;
    if (held.piece) {
      const int64_t row = held.whole.Sample().elements();
      block.piece = held.piece->Within({begin * row, end * row});
      block.tensor = block.piece->elements;
    } else if (held.tensor.defined()) {
      block.tensor = held.tensor.Slice(0, begin, end);
    }
  }
}

}  // namespace

void Held::Assign(std::span<const float> values) const {
  if (DryRunPool::Spares(tensor)) return;
  if (piece) {
    piece->Fill(whole, [&](Interval rows) {
      return std::vector(values.begin() + rows.begin, values.begin() + rows.end);
    });
  } else if (is_whole()) {
    tensor.Assign(values);
  } else if (tensor.defined()) {
    tensor.Assign(sharding.Take(whole, values, worker));
  }
}

std::vector<Held> Held::Blocks() const {
  if (whole.elements() * sizeof(float) <= io::LazyBytes::kChunkBytes) return {*this};
  std::vector<Held> blocks;
  if (sharding.kind != Sharding::Kind::kCut || sharding.axis > 0) {
    AddBlocks(*this, blocks);
    return blocks;
  }
  // The workers have whole rows, and take turns in each of the runs.
  const int64_t unit = whole[0] / sharding.runs / sharding.units;
  for (int64_t run = 0; run < sharding.runs; ++run) {
    for (int owner = 0; owner < sharding.workers; ++owner) {
      const int64_t rows = sharding.UnitsOf(owner).size() * unit;
      AddBlocks(
          {owner == worker && rows > 0 ? tensor.Slice(0, run * rows, (run + 1) * rows) : Tensor(),
           whole.Sample().Batch(rows),
           {.kind = Sharding::Kind::kOne, .workers = sharding.workers, .location = owner},
           worker},
          blocks);
    }
  }
  return blocks;
}

NamedTensors ValuesOf(const ParamStore& params) {
  NamedTensors values;
  for (const Param* param : params.whole().params()) {
    const std::optional<Piece> piece = params.PieceOf(*param);
    values[param->name()] =
        piece ? HeldOf(*param, *piece)
              : HeldOf(*param, params, [](const Param& own) { return own.data(); });
  }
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
    if (const ParamShards* const shards = params.shards()) {
      const Tensor part = shards->PartIn(flat, shards->units()[shards->UnitOf(*param)]);
      views[param->name() + suffix] = HeldOf(*param, shards->PieceOf(part, *param));
      continue;
    }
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

void GatherTensors(comm::Collective& group, const NamedTensors& tensors, const io::Path& folder,
                   io::TensorFile& gathered) {
  io::Spool spool(folder);
  for (const auto& entry : tensors) {
    const Held& held = entry.second;
    if (held.is_whole()) continue;
    const auto gather = [&](const io::LazyBytes::Visitor& keep) {
      for (const Held& block : held.Blocks()) {
        const std::vector<std::string> parts =
            group.Share(block.tensor.defined() ? LiveBytesOf(block.tensor).ToString() : "", 0);
        if (keep) keep(Assemble(block, parts));
      }
    };
    if (group.rank() == 0) {
      const bool narrow = held.piece && held.tensor.dtype() == DType::kBFloat16;
      gathered.tensors[entry.first] = Stored(
          narrow ? "BF16" : "F32", held.whole,
          spool.Keep(held.whole.elements() * (narrow ? sizeof(uint16_t) : sizeof(float)), gather));
    } else {
      gather({});
    }
  }
}

io::StoredTensor StoreLive(const Tensor& tensor) {
  return Stored(StoredTypeOf(tensor), tensor.shape(), LiveBytesOf(tensor));
}

void StoreTensors(const NamedTensors& tensors, io::TensorFile& file,
                  const io::TensorFile& gathered) {
  for (const auto& [name, held] : tensors) {
    Require<Error>(held.is_whole() || gathered.tensors.contains(name),
                   "\"{}\" lies on other workers, and has not been gathered", name);
    file.tensors[name] = held.is_whole() ? StoreLive(held.tensor) : gathered.tensors.at(name);
  }
}

const Param* FindNonFinite(const io::TensorFile& file, const ParamStore& params) {
  for (const Param* param : params.whole().params()) {
    const auto stored = file.tensors.find(param->name());
    if (stored != file.tensors.end() && !stored->second.IsFinite()) return param;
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
