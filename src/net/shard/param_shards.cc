#include "net/shard/param_shards.h"

#include <algorithm>
#include <utility>

#include "core/ceil_divide.h"
#include "net/buckets.h"
#include "ops/op.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

/// One is in use and one on its way. The third is for an op that has swallowed the next layer.
constexpr size_t kSlotsInTurn = 3;

int64_t FloatsOf(int64_t elements, DType dtype) {
  return static_cast<int64_t>(AlignUp(elements * SizeOf(dtype)) / sizeof(float));
}

}  // namespace

ParamShards::ParamShards(const ShardRequest& request, std::span<const Member> members,
                         const std::shared_ptr<Device>& device)
    : request_(request) {
  const int64_t kib = std::max(device->asynchronous() ? kDeviceBucketKib : kHostBucketKib,
                               request.workers * kLeastPartKib);
  const int64_t fewest = request.unit_elements.value_or(kib * 1024 / int64_t{sizeof(float)});
  for (const bool trainable : {true, false}) {
    for (const bool pinned : {false, true}) AddUnits(members, trainable, pinned, fewest);
  }
  const int64_t grain = request.workers * FloatsOf(1, DType::kFloat32);
  for (Unit& unit : units_) {
    unit.size = CeilDivide(unit.size, grain) * grain;
    if (unit.trainable) unit.own_offset = std::exchange(own_size_, own_size_ + PartSize(unit));
  }
  Allocate(device);
}

void ParamShards::AddUnits(std::span<const Member> members, bool trainable, bool pinned,
                           int64_t fewest) {
  const size_t first = units_.size();
  const bool take_turns = shards_values() && !pinned;
  size_t layer = 0;
  for (const Member& member : members) {
    if (member.param->trainable() != trainable || (member.shared && shards_values()) != pinned)
      continue;
    if (units_.size() == first || (units_.back().size >= fewest && member.layer != layer)) {
      const size_t number = units_.size() - first;
      units_.push_back({.trainable = trainable,
                        .pinned = pinned,
                        .slot = take_turns && number >= kSlotsInTurn
                                    ? units_[first + number % kSlotsInTurn].slot
                                    : slots_++});
    }
    layer = member.layer;
    Unit& unit = units_.back();
    unit.params.push_back(member.param);
    places_[member.param] = {units_.size() - 1, unit.size, member.dtype};
    unit.size += FloatsOf(member.param->shape().elements(), member.dtype);
  }
}

void ParamShards::Allocate(const std::shared_ptr<Device>& device) {
  const auto zeros = [&](int64_t size) {
    bytes_ += size * sizeof(float);
    return Full({size}, 0, device);
  };
  std::vector<int64_t> sizes(slots_);
  for (const Unit& unit : units_) sizes[unit.slot] = std::max(sizes[unit.slot], unit.size);
  std::vector<Tensor> values(slots_);
  std::vector<Tensor> grads(slots_);
  for (Unit& unit : units_) {
    const auto provide = [&](Tensor& slot, Tensor& whole, Tensor& own) {
      if (!slot.defined()) slot = zeros(sizes[unit.slot]);
      whole = slot.Slice(0, 0, unit.size);
      own = shards_values() ? zeros(PartSize(unit)) : OwnPartOf(whole);
    };
    provide(values[unit.slot], unit.values, unit.own_values);
    if (unit.trainable) provide(grads[unit.slot], unit.grads, unit.own_grads);
  }
}

Tensor ParamShards::ViewIn(const Tensor& whole, const Param& param) const {
  const Place& place = places_.at(&param);
  return whole.Carve(place.offset * sizeof(float), param.shape(), place.dtype, param.spec().layout);
}

Tensor ParamShards::OwnPartOf(const Tensor& whole) const {
  const int64_t size = whole.size() / request_.workers;
  return whole.Slice(0, request_.worker * size, (request_.worker + 1) * size);
}

Tensor ParamShards::PartIn(const Tensor& flat, const Unit& unit) const {
  return flat.Slice(0, unit.own_offset, unit.own_offset + PartSize(unit));
}

Interval ParamShards::PlaceInPart(const Param& param) const {
  const Place& place = places_.at(&param);
  const int64_t size = PartSize(units_[place.unit]);
  const int64_t begin = place.offset - request_.worker * size;
  const auto floats = CeilDivide(
      param.shape().elements() * static_cast<int64_t>(SizeOf(place.dtype)), int64_t{sizeof(float)});
  return {std::clamp<int64_t>(begin, 0, size), std::clamp<int64_t>(begin + floats, 0, size)};
}

Piece ParamShards::PieceOf(const Tensor& part, const Param& param) const {
  const Place& place = places_.at(&param);
  const Shape& shape = param.shape();
  const auto per_float = static_cast<int64_t>(sizeof(float) / SizeOf(place.dtype));
  const Interval own = PlaceInPart(param);
  const int64_t first = std::clamp<int64_t>(
      (request_.worker * part.size() - place.offset) * per_float, 0, shape.elements());
  const int64_t count = std::min(own.size() * per_float, shape.elements() - first);
  const bool reordered = param.spec().layout == Layout::kChannelsLast && ops::LayoutMatters(shape);
  return {part.Carve(count > 0 ? own.begin * sizeof(float) : 0, {count}, place.dtype), first,
          reordered ? shape[1] : 1};
}

}  // namespace singa
