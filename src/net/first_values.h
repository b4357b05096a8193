#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "singa/net/initializer.h"
#include "singa/net/layer.h"

namespace singa {

class ParamProto;

/// Draws a parameter's first values as offset + scale * (a standard normal or uniform number, or
/// what a user's Initializer gives).
class FirstValues {
 public:
  /// Throws FieldError, within the `param` block, if its method does not suit the parameter.
  FirstValues(const ParamProto& proto, const ParamSpec& spec);

  /// The values at those places of the row-major parameter. Each depends only on the key and its
  /// place.
  std::vector<float> Draw(uint64_t key, std::span<const Interval> places, int threads) const;

 private:
  ParamSpec spec_;
  std::shared_ptr<const Initializer> user_;
  bool normal_ = false;
  double offset_ = 0;
  double scale_ = 0;
};

}  // namespace singa
