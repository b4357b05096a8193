#pragma once

// Data as people keep it, and what is done to any data set on its way to training. Failures are
// InputErrors, or FieldErrors within the input layer.

#include <functional>
#include <string_view>

#include "data/dataset.h"

namespace singa {
class AugmentProto;
class LayerProto;
class StoreProto;
}  // namespace singa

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

/// The part that is held out, or the rest.
std::shared_ptr<Dataset> PartOf(std::shared_ptr<const Dataset> whole, const HoldOut& hold_out,
                                bool held);

/// Its labels are scaled as `store.target_scale` says.
std::shared_ptr<Dataset> WithScaledTargets(std::shared_ptr<const Dataset> plain,
                                           const StoreProto& store);

/// Its samples, of that shape, differ in every epoch.
std::shared_ptr<Dataset> Augmented(std::shared_ptr<const Dataset> plain, const AugmentProto& conf,
                                   const Shape& shape, uint64_t key);

/// It decodes every image once to check it.
std::shared_ptr<Dataset> OpenImages(const LayerProto& input);

/// Unless the input's table_conf has its features, they are fitted on the rows that are not held
/// out, and written there.
std::shared_ptr<Dataset> OpenTable(LayerProto& input, const HoldOut& hold_out);

/// The numbers of classes by their names: those that `store` has, or else the sorted ones.
Labels LabelsByName(std::span<const std::string_view> written, const StoreProto& store,
                    const std::function<std::string(int64_t)>& locate);

/// Adds a notice if two of the names differ only in case, punctuation or the way a number is
/// written.
void NoteLookalikes(std::span<const std::string> names, const std::string& where,
                    std::vector<std::string>& notices);

/// Lines for people: its remarks, and how many samples each class has.
std::vector<std::string> Describe(const Dataset& dataset, const StoreProto& store);

/// How many may decode or augment.
int ThreadsOf(const StoreProto& store);

/// The first few, each on a line of its own after a newline.
std::string ListFaults(std::span<const std::string> faults);

}  // namespace singa::data
