#include "data/hold_out.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "core/check.h"
#include "core/hash_sort.h"
#include "core/random.h"
#include "data/folds.h"
#include "data/subset.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

constexpr const char* kFractionField = "store_conf.validation_fraction";

/// The split of format 1. The classes stand in a row, each in a random order, and one sample in
/// every 1 / fraction is taken.
std::vector<bool> ChooseByPosition(std::span<const uint64_t> hashes, std::span<const float> classes,
                                   double fraction, ValidationSplitProto& split) {
  const int64_t size = std::ssize(hashes);
  const uint64_t order = HashOf(std::as_bytes(classes), HashOf(std::as_bytes(hashes)));
  RequireField(!split.has_order_hash() || split.order_hash() == order, "store_conf.path", "{}",
               kPositionsHaveChanged);
  split.set_order_hash(order);
  std::map<float, std::vector<int64_t>> members;
  const RandomPermutation shuffled(RandomKey(split.seed(), "validation"), 0, size);
  for (int64_t place = 0; place < size; ++place)
    members[classes.empty() ? 0 : classes[shuffled(place)]].push_back(shuffled(place));
  std::vector<bool> held_out(size);
  int64_t seen = 0;
  int64_t taken = 0;
  for (const auto& [label, indices] : members) {
    seen += std::ssize(indices);
    const int64_t due = std::llround(fraction * static_cast<double>(seen)) - taken;
    const int64_t count = std::clamp<int64_t>(due, 0, std::ssize(indices) - 1);
    for (int64_t i = 0; i < count; ++i) held_out[indices[i]] = true;
    taken += count;
  }
  RequireField(taken > 0, kFractionField, "{} of {} samples leaves none for validation", fraction,
               size);
  return held_out;
}

uint64_t KeyOf(uint64_t content_hash, const ValidationSplitProto& split) {
  return HashOf(std::as_bytes(std::span(&content_hash, 1)), split.seed());
}

bool IsLow(uint64_t key, double fraction) {
  return std::ldexp(static_cast<double>(key >> 11), -53) < fraction;
}

std::vector<bool> HeldOutOf(const Dataset& whole, double fraction, ValidationSplitProto& split) {
  const Dataset::Info& info = whole.info();
  const std::span<const float> classes = StrataOf(info);
  if (info.split_keys) return ChooseHeldOut(info.split_keys->groups, classes, fraction, split);
  if (split.field().empty()) return ChooseHeldOut(whole.ContentHashes(), classes, fraction, split);
  const std::vector<std::string> names(split.field().begin(), split.field().end());
  return ChooseHeldOut(HashFields(whole, names), classes, fraction, split);
}

class ContentSplit {
 public:
  ContentSplit(std::span<const uint64_t> hashes, std::span<const float> classes, double fraction,
               const ValidationSplitProto& split)
      : classes_(classes),
        fraction_(fraction),
        training_(split.training_key().begin(), split.training_key().end()),
        validation_(split.validation_key().begin(), split.validation_key().end()),
        witnesses_(split.witness_key().begin(), split.witness_key().end()) {
    samples_.reserve(hashes.size());
    for (const uint64_t hash : hashes)
      samples_.push_back({KeyOf(hash, split), std::ssize(samples_)});
    SortByHash(samples_, &Sample::key);
    groups_.reserve(samples_.size());
    for (auto first = samples_.cbegin(); first != samples_.cend();) {
      const auto end = std::find_if(first, samples_.cend(),
                                    [&](const Sample& other) { return other.key != first->key; });
      groups_.push_back({{first, end}});
      first = end;
    }
    for (int64_t index = 0; index < std::ssize(samples_); ++index) ++trained_[ClassOf(index)];
    if (fraction > 0) Choose();
  }

  std::vector<bool> HeldOut() const {
    std::vector<bool> held_out(samples_.size());
    for (const Group& group : groups_) {
      for (const Sample& sample : group.copies) held_out[sample.index] = group.held;
    }
    return held_out;
  }

  /// A larger fraction would take the trained samples with the lowest keys first, so a few of those
  /// are enough to tell that a later run has data that was trained on.
  void Store(ValidationSplitProto& split) {
    constexpr int kWitnesses = 8;
    int count = 0;
    for (auto group = groups_.begin(); group != groups_.end() && count < kWitnesses; ++group) {
      if (group->held || training_.contains(group->key())) continue;
      witnesses_.insert(group->key());
      validation_.erase(group->key());
      ++count;
    }
    split.mutable_training_key()->Assign(training_.begin(), training_.end());
    split.mutable_validation_key()->Assign(validation_.begin(), validation_.end());
    split.mutable_witness_key()->Assign(witnesses_.begin(), witnesses_.end());
  }

 private:
  struct Sample {
    uint64_t key;
    int64_t index;
  };
  /// The samples of one content.
  struct Group {
    std::span<const Sample> copies;
    bool held = false;

    uint64_t key() const { return copies.front().key; }
  };

  float ClassOf(int64_t index) const { return classes_.empty() ? 0 : classes_[index]; }

  void Move(Group& group, bool held) {
    group.held = held;
    for (const Sample& sample : group.copies) trained_[ClassOf(sample.index)] += held ? -1 : 1;
  }

  bool StarvesAClass(const Group& group) const {
    return std::ranges::any_of(group.copies, [&](const Sample& sample) {
      return trained_.at(ClassOf(sample.index)) == 0;
    });
  }

  bool IsTooLarge(const Group& group) const {
    return static_cast<double>(group.copies.size()) >
           std::max(1.0, fraction_ * static_cast<double>(samples_.size()));
  }

  void RequireUntrained(const Group& group) const {
    RequireField(!witnesses_.contains(group.key()), kFractionField,
                 "{} would hold out samples that the model has been trained on; keep the fraction "
                 "that it was trained with, or validate on other data, or accept scores that are "
                 "too good by writing validation_split {{}} in store_conf",
                 fraction_);
  }

  void Choose() {
    const std::set<uint64_t> trained_before = training_;
    const bool is_new = training_.empty() && validation_.empty() && witnesses_.empty();
    for (Group& group : groups_) {
      const bool low = IsLow(group.key(), fraction_);
      const bool pinned = validation_.contains(group.key());
      if (!pinned && (!low || training_.contains(group.key()))) continue;
      RequireUntrained(group);
      if (!pinned && IsTooLarge(group)) {
        training_.insert(group.key());
      } else {
        Move(group, true);
      }
    }
    for (Group& group : std::views::reverse(groups_)) {
      if (!group.held || !StarvesAClass(group)) continue;
      Move(group, false);
      training_.insert(group.key());
      validation_.erase(group.key());
    }
    if (std::ranges::none_of(groups_, &Group::held)) HoldOutOne(trained_before);
    if (is_new) HoldOutMissingClasses();
  }

  /// Only a new split may do so, as a stored one has trained on these samples. It takes no more
  /// than the fraction again, or a tenth, so that many tiny classes do not use up the training
  /// data.
  void HoldOutMissingClasses() {
    std::set<float> validated;
    const auto note = [&](const Group& group) {
      for (const Sample& sample : group.copies) validated.insert(ClassOf(sample.index));
    };
    std::ranges::for_each(groups_ | std::views::filter(&Group::held), note);
    const auto is_missing = [&](const Sample& sample) {
      return !validated.contains(ClassOf(sample.index));
    };
    double room = std::max(fraction_, 0.1) * static_cast<double>(samples_.size());
    for (Group& group : groups_) {
      if (room <= 0 || validated.size() == trained_.size()) return;
      if (training_.contains(group.key()) || IsTooLarge(group) ||
          std::ranges::none_of(group.copies, is_missing))
        continue;
      Move(group, true);
      if (StarvesAClass(group)) {
        Move(group, false);
        continue;
      }
      validation_.insert(group.key());
      note(group);
      room -= static_cast<double>(group.copies.size());
    }
  }

  void HoldOutOne(const std::set<uint64_t>& trained_before) {
    for (const Group& group : groups_) RequireUntrained(group);
    for (const bool large : {false, true}) {
      for (Group& group : groups_) {
        if (IsTooLarge(group) != large || trained_before.contains(group.key())) continue;
        Move(group, true);
        if (!StarvesAClass(group)) {
          training_.erase(group.key());
          validation_.insert(group.key());
          return;
        }
        Move(group, false);
      }
    }
    FailField(kFractionField,
              "{} of {} samples leaves none for validation, as each class needs one to train on, "
              "and equal samples stay together",
              fraction_, samples_.size());
  }

  const std::span<const float> classes_;
  const double fraction_;
  std::set<uint64_t> training_, validation_, witnesses_;  // As in ValidationSplitProto.
  std::vector<Sample> samples_;                           // In the order of their keys.
  std::vector<Group> groups_;                             // The same.
  std::map<float, int64_t> trained_;                      // How many samples each class keeps.
};

}  // namespace

bool HasWitness(const Dataset& dataset, const ValidationSplitProto& split) {
  const std::set<uint64_t> witnesses(split.witness_key().begin(), split.witness_key().end());
  return std::ranges::any_of(dataset.ContentHashes(),
                             [&](uint64_t hash) { return witnesses.contains(KeyOf(hash, split)); });
}

std::span<const float> ClassesOf(const Dataset::Info& info) {
  const Labels& labels = info.labels;
  const bool whole = std::ranges::all_of(
      labels.values, [](float label) { return label >= 0 && label == std::floor(label); });
  return labels.shape.rank() == 0 && whole ? std::span(labels.values) : std::span<const float>();
}

std::span<const float> StrataOf(const Dataset::Info& info) {
  const std::span<const float> classes = ClassesOf(info);
  const bool quantities =
      info.labels.class_names.empty() &&
      AreQuantities(std::ssize(std::set(classes.begin(), classes.end())), info.size);
  return quantities ? std::span<const float>() : classes;
}

std::vector<bool> ChooseHeldOut(std::span<const uint64_t> content_hashes,
                                std::span<const float> classes, double fraction,
                                ValidationSplitProto& split) {
  if (split.by_position() && fraction > 0)
    return ChooseByPosition(content_hashes, classes, fraction, split);
  split.clear_by_position();
  split.clear_order_hash();
  ContentSplit chosen(content_hashes, classes, fraction, split);
  chosen.Store(split);
  return chosen.HeldOut();
}

void ChooseSplitFields(const Dataset::Info& info, const StoreProto& store,
                       ValidationSplitProto& split) {
  if (info.splits_by_content) return;
  std::vector<std::string> present;
  std::vector<std::string> predictors;
  if (!info.only_fields) present.emplace_back(kSamplesName);
  if (!info.only_fields && store.has_samples()) predictors.emplace_back(kSamplesName);
  for (const FieldSpec& field : info.fields) present.push_back(field.name);
  for (const FieldProto& field : store.field()) {
    if (!field.target()) predictors.push_back(field.name());
  }
  if (split.field().empty() && !info.fields.empty()) {
    if (!split.witness_key().empty())
      predictors = {kSamplesName};  // It is of a model without fields.
    for (const std::string& name : predictors.empty() ? present : predictors) split.add_field(name);
  }
  for (const std::string& name : split.field()) {
    if (std::ranges::count(present, name) > 0) continue;
    RequireField(
        store.validation_fraction() == 0, kFractionField,
        "the model's validation samples were chosen by {}, which this job does not read, so "
        "it could hold out samples that were trained on; in store_conf write {}, or for new "
        "data validation_split {{}}",
        name == kSamplesName ? "its samples" : "the field \"" + name + "\"",
        name == kSamplesName ? "has_samples: true" : "field { name: \"" + name + "\" }");
  }
}

std::vector<bool> SideOf(const Dataset& whole, double fraction, ValidationSplitProto& split,
                         bool held) {
  if (IsSplitByTime(whole.info())) return SideByTime(whole.info(), fraction, split, held);
  std::vector<bool> side = HeldOutOf(whole, fraction, split);
  if (!held) side.flip();
  return side;
}

std::shared_ptr<const Dataset> PartOf(std::shared_ptr<const Dataset> whole, double fraction,
                                      ValidationSplitProto& split, bool held) {
  const std::vector<bool> side = SideOf(*whole, fraction, split, held);
  return fraction == 0 ? whole : SubsetOf(std::move(whole), side);
}

ValidationSplitProto SplitByContent(const Dataset& whole, double fraction,
                                    ValidationSplitProto& by_position) {
  const std::vector<bool> held_out = HeldOutOf(whole, fraction, by_position);
  std::map<uint64_t, bool> trained;
  for (size_t i = 0; i < held_out.size(); ++i)
    trained[KeyOf(whole.ContentHashes()[i], by_position)] |= !held_out[i];
  ValidationSplitProto split;
  split.set_seed(by_position.seed());
  for (const auto& [key, was_trained] : trained) {
    if (was_trained && IsLow(key, fraction)) split.add_training_key(key);
    if (!was_trained && !IsLow(key, fraction)) split.add_validation_key(key);
    // Without any key, it would pass for a new split.
    if (was_trained && !IsLow(key, fraction) && split.witness_key().empty())
      split.add_witness_key(key);
  }
  return split;
}

}  // namespace singa::data
