#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "net/partition/sharding.h"
#include "singa/net/initializer.h"

namespace singa {

class ParamProto;

/// Draws a parameter's first values as offset + scale * (a standard normal or uniform number, or
/// what a user's Initializer gives).
class FirstValues {
 public:
  /// Throws FieldError, within the `param` block, if its method does not suit the parameter.
  FirstValues(const ParamProto& proto, const ParamSpec& spec);

  /// That worker's values in row-major order. Each depends only on the key and its position in the
  /// whole parameter.
  std::vector<float> Draw(uint64_t key, const Sharding& sharding, int worker, int threads) const;

 private:
  ParamSpec spec_;
  std::shared_ptr<const Initializer> user_;
  bool normal_ = false;
  double offset_ = 0;
  double scale_ = 0;
};

}  // namespace singa
