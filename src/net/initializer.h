#pragma once

#include <cstdint>
#include <vector>

#include "singa/net/param.h"

namespace singa {

class ParamProto;

/// Draws a parameter's first values as offset + scale * (a standard normal or uniform number).
class Initializer {
 public:
  /// Throws FieldError, within the `param` block, if its method does not suit the parameter.
  Initializer(const ParamProto& proto, const ParamSpec& spec);

  /// The values in row-major order. Each depends only on the key and its position.
  std::vector<float> Draw(uint64_t key) const;

 private:
  int64_t count_;
  bool normal_ = false;
  double offset_ = 0;
  double scale_ = 0;
};

}  // namespace singa
