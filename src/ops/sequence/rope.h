#pragma once

#include <cstdint>
#include <vector>

namespace singa::ops {

/// The fields of a job's RopeProto. An `original_length` of 0 stands for none.
struct RopeSettings {
  double theta = 10000, factor = 1;
  int64_t original_length = 0;
  double low_turns = 1, high_turns = 4;
};

/// Returns the frequencies of singa::Rope for heads of that size.
std::vector<float> RopeFrequencies(const RopeSettings& settings, int64_t head_size);

}  // namespace singa::ops
