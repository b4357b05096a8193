#pragma once

#include <cstdint>
#include <string>

namespace singa::test {

/// A small random net on random data, with a random partitioning.
struct RandomJob {
  RandomJob(uint64_t seed, int workers);

  std::string partitioned;
  /// Without any word about partitioning. It accumulates the other's micro-batches.
  std::string plain;
};

}  // namespace singa::test
