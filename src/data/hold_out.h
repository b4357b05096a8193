#pragma once

#include <memory>
#include <span>
#include <vector>

#include "data/dataset.h"

namespace singa {
class StoreProto;
}

namespace singa::data {

/// How the validation part of a data set is chosen.
struct HoldOut {
  double fraction = 0;
  uint64_t seed = 0;

  /// Whether each sample is held out. With `classes`, which may be empty, each has about that share
  /// held out, and never its last sample.
  std::vector<bool> Choose(int64_t size, std::span<const float> classes) const;
};

/// The labels if they are classes, and otherwise nothing.
std::span<const float> ClassesOf(const Dataset::Info& info);

/// Whether labels that could be classes are rather quantities, as so few of them repeat.
inline bool AreQuantities(int64_t distinct, int64_t samples) { return 2 * distinct > samples; }

/// The part that is held out, or the rest.
std::shared_ptr<Dataset> PartOf(std::shared_ptr<const Dataset> whole, const HoldOut& hold_out,
                                bool held);

/// Its labels are scaled as `store.target_scale` says.
std::shared_ptr<Dataset> WithScaledTargets(std::shared_ptr<const Dataset> plain,
                                           const StoreProto& store);

}  // namespace singa::data
