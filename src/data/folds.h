#pragma once

// Splits by time, and the folds of a cross-validation. Every failure is a FieldError within the
// layer.

#include <memory>
#include <vector>

#include "data/dataset.h"

namespace singa {
class FoldProto;
class StoreProto;
class ValidationSplitProto;
}  // namespace singa

namespace singa::data {

inline bool IsSplitByTime(const Dataset::Info& info) {
  return info.split_keys && !info.split_keys->first_times.empty();
}

/// Returns which samples are in the latest `fraction`, or else which are before it. A forecast's
/// window whose labels lie on both sides is on neither. It writes the time into `split`.
std::vector<bool> SideByTime(const Dataset::Info& info, double fraction,
                             ValidationSplitProto& split, bool held);

/// Returns which samples are `within` the fold, or else which may be trained on for it. The folds
/// depend on no seed, so that jobs can be compared on them.
std::vector<bool> SideOfFold(const Dataset& whole, const FoldProto& fold, bool within);

/// Returns which samples an input with that store_conf trains on.
std::vector<bool> TrainedSamplesOf(const Dataset& whole, const StoreProto& store);

/// If a file has both the times that a model was trained on and later ones, returns the later.
std::shared_ptr<const Dataset> WithoutTrainedPast(std::shared_ptr<const Dataset> whole,
                                                  const ValidationSplitProto& split);

}  // namespace singa::data
