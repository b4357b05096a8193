#pragma once

#include <cstdint>
#include <optional>

namespace singa {

/// As the job's cluster.shard.
enum class ShardLevel : uint8_t { kNone, kState, kAll };

/// What one worker of an all-reduce is to hold only a share of.
struct ShardRequest {
  ShardLevel level = ShardLevel::kNone;
  /// With fewer trainable elements than this, nothing is sharded.
  int64_t fewest_elements = 0;
  /// The fewest elements that travel together. Without it, that depends on the device.
  std::optional<int64_t> unit_elements = {};
  int worker = 0;
  int workers = 1;

  ShardLevel LevelFor(int64_t trainable_elements) const {
    return trainable_elements >= fewest_elements ? level : ShardLevel::kNone;
  }
};

}  // namespace singa
