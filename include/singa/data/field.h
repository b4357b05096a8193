#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "singa/core/shape.h"

namespace singa {

/// One named part of every sample.
struct FieldSpec {
  std::string name;
  Shape shape = {};      ///< That of one sample's values.
  bool integer = false;  ///< Whether they are int64, such as ids. Otherwise they are float32.
  /// Whether the first axis has another length in each sample. `shape` then has the longest.
  bool varies = false;
};

/// A field's values for any number of samples, one after another and without padding.
struct FieldValues {
  /// Only one of these two has values.
  std::vector<float> reals = {};
  std::vector<int64_t> integers = {};
  std::vector<int64_t> lengths = {};  ///< Of each sample, if the field varies.
};

}  // namespace singa
