#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "singa/net/param.h"

namespace singa {

/// The size of a bucket that goes through the host, unless the job gives one.
inline constexpr int64_t kHostBucketKib = 1024;
/// The same between GPUs.
inline constexpr int64_t kDeviceBucketKib = 16384;

/// The least that each worker's part of a sharded bucket has by default. The parts travel as a
/// message each, so with many workers smaller ones would cost more in messages than in bytes.
inline constexpr int64_t kLeastPartKib = 64;

/// Consecutive parameters of the flat buffers, whose gradients are summed in one go.
struct Bucket {
  int64_t begin = 0;
  int64_t end = 0;
  std::vector<const Param*> params = {};
};

/// `params` are those with which the buffers start. The buckets go from their end, where backward
/// starts, and each but the last has at least so many elements.
std::vector<Bucket> CutBuckets(std::span<const Param* const> params, int64_t elements);

}  // namespace singa
