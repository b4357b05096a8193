#pragma once

#include <map>
#include <span>
#include <vector>

#include "net/shard/piece.h"
#include "net/shard/shard_request.h"
#include "singa/net/param.h"

namespace singa {

/// The memory of parameters that the workers of a group divide among them.
///
/// The parameters of consecutive layers form a unit, which travels as one and is cut into an equal
/// part for each worker, wherever that falls. With kState every unit has whole values and gradients
/// of its own. With kAll a worker keeps only its parts, and the units take turns in a few slots.
class ParamShards {
 public:
  struct Member {
    const Param* param;
    DType dtype;
    size_t layer;  ///< The first that uses it.
    bool shared;   ///< Whether there is another.
  };

  /// Its tensors are float32, whatever they hold. Frozen parameters have no gradients.
  struct Unit {
    bool trainable = true;
    bool pinned = false;  ///< It has a slot to itself, as its layers may be far apart.
    std::vector<const Param*> params = {};
    int64_t size = 0;        ///< Of the whole.
    int64_t own_offset = 0;  ///< Of this worker's part among those of the trainable units.
    size_t slot = 0;
    Tensor values = {}, grads = {};
    Tensor own_values = {}, own_grads = {};
  };

  /// The members are in the order of their layers.
  ParamShards(const ShardRequest& request, std::span<const Member> members,
              const std::shared_ptr<Device>& device);

  const ShardRequest& request() const { return request_; }
  bool shards_values() const { return request_.level == ShardLevel::kAll; }
  /// Those that take turns with each other are consecutive, and in the order of their layers.
  std::span<const Unit> units() const { return units_; }
  size_t slots() const { return slots_; }
  /// The sum of this worker's parts of the trainable units.
  int64_t own_size() const { return own_size_; }
  size_t bytes() const { return bytes_; }

  bool Has(const Param& param) const { return places_.contains(&param); }
  size_t UnitOf(const Param& param) const { return places_.at(&param).unit; }
  /// Returns a parameter's view of its unit's `values` or `grads`.
  Tensor ViewIn(const Tensor& whole, const Param& param) const;
  /// Returns this worker's part of those.
  Tensor OwnPartOf(const Tensor& whole) const;
  /// Returns a unit's part of a buffer of own_size().
  Tensor PartIn(const Tensor& flat, const Unit& unit) const;
  /// Returns where a parameter's piece lies in this worker's part of its unit, in floats.
  Interval PlaceInPart(const Param& param) const;
  /// Returns a parameter's piece of what is laid out like that part.
  Piece PieceOf(const Tensor& part, const Param& param) const;

 private:
  struct Place {
    size_t unit;
    int64_t offset;  ///< In floats.
    DType dtype;
  };

  void AddUnits(std::span<const Member> members, bool trainable, bool pinned, int64_t fewest);
  void Allocate(const std::shared_ptr<Device>& device);
  int64_t PartSize(const Unit& unit) const { return unit.size / request_.workers; }

  const ShardRequest request_;
  std::vector<Unit> units_;
  std::map<const Param*, Place> places_;
  size_t slots_ = 0;
  int64_t own_size_ = 0;
  size_t bytes_ = 0;
};

}  // namespace singa
