#pragma once

// Choosing the validation part of a data set.

#include <memory>
#include <span>
#include <vector>

#include "data/dataset.h"

namespace singa {
class StoreProto;
class ValidationSplitProto;
}  // namespace singa

namespace singa::data {

/// Returns whether each sample is held out, which is so if its key, a hash of its content and the
/// split's seed, is in the lowest `fraction` of all possible keys.
///
/// The exceptions keep a training sample in every class, keep training from losing a sample with
/// more copies than validation is meant to have, and keep validation from being empty. They are
/// added to `split`, with which a later call repeats the choice. `classes` may be empty. Throws
/// FieldError within the layer if a sample would be held out that `split` shows to be trained on.
std::vector<bool> ChooseHeldOut(std::span<const uint64_t> content_hashes,
                                std::span<const float> classes, double fraction,
                                ValidationSplitProto& split);

/// Returns whether one of the samples is known to have been trained on under that split.
bool HasWitness(const Dataset& dataset, const ValidationSplitProto& split);

/// The labels if they are classes, and otherwise nothing.
std::span<const float> ClassesOf(const Dataset::Info& info);

/// The same, but also nothing if those are rather quantities.
std::span<const float> StrataOf(const Dataset::Info& info);

/// Whether labels that could be classes are rather quantities, as so few of them repeat.
inline bool AreQuantities(int64_t distinct, int64_t samples) { return 2 * distinct > samples; }

/// Writes into `split` which fields choose a sample, unless it has them from an earlier model.
/// `store` is as the job has it. Throws FieldError within the layer if the data lacks one of those.
void ChooseSplitFields(const Dataset::Info& info, const StoreProto& store,
                       ValidationSplitProto& split);

/// Returns which samples are held out, or else which are trained on, by their content or their
/// SplitKeys. It completes `split` as ChooseHeldOut does.
std::vector<bool> SideOf(const Dataset& whole, double fraction, ValidationSplitProto& split,
                         bool held);
/// The same as a data set.
std::shared_ptr<const Dataset> PartOf(std::shared_ptr<const Dataset> whole, double fraction,
                                      ValidationSplitProto& split, bool held);

/// Returns a split by content that keeps each sample of `whole` on the side that a split by
/// position gives it. A sample with copies on both sides is trained on.
ValidationSplitProto SplitByContent(const Dataset& whole, double fraction,
                                    ValidationSplitProto& by_position);

/// The error for data that a split by position no longer fits.
inline constexpr const char* kPositionsHaveChanged =
    "the model's validation samples were chosen by their positions, and the data has changed "
    "since; to choose anew, write validation_split {} in store_conf";

}  // namespace singa::data
