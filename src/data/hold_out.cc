#include "data/hold_out.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/check.h"
#include "core/random.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

class Part final : public Dataset {
 public:
  Part(std::shared_ptr<const Dataset> whole, const std::vector<bool>& held_out, bool held)
      : whole_(std::move(whole)) {
    info_ = whole_->info();
    const std::vector<float> values = std::exchange(info_.labels.values, {});
    const int64_t width = std::ssize(values) / info_.size;
    for (int64_t index = 0; index < info_.size; ++index) {
      if (held_out[index] != held) continue;
      indices_.push_back(index);
      std::copy_n(values.begin() + index * width, width, std::back_inserter(info_.labels.values));
    }
    info_.size = std::ssize(indices_);
  }

  Labels& labels() { return info_.labels; }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    whole_->Read(indices_[index], sample);
  }
  Canvas ReadCanvas(int64_t index, const Shape& shape) const override {
    return whole_->ReadCanvas(indices_[index], shape);
  }
  std::string Locate(int64_t index) const override { return whole_->Locate(indices_[index]); }
  void Anticipate(int64_t index) const override { whole_->Anticipate(indices_[index]); }

 private:
  std::shared_ptr<const Dataset> whole_;
  std::vector<int64_t> indices_;
};

}  // namespace

std::span<const float> ClassesOf(const Dataset::Info& info) {
  const Labels& labels = info.labels;
  const bool whole = std::ranges::all_of(
      labels.values, [](float label) { return label >= 0 && label == std::floor(label); });
  return labels.shape.rank() == 0 && whole ? std::span(labels.values) : std::span<const float>();
}

/// The classes stand in a row, each in a random order, and one sample in every 1 / fraction is
/// taken.
std::vector<bool> HoldOut::Choose(int64_t size, std::span<const float> classes) const {
  std::map<float, std::vector<int64_t>> members;
  const RandomPermutation shuffled(RandomKey(seed, "validation"), 0, size);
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
  RequireField(fraction == 0 || taken > 0, "store_conf.validation_fraction",
               "{} of {} samples leaves none for validation", fraction, size);
  return held_out;
}

std::shared_ptr<Dataset> PartOf(std::shared_ptr<const Dataset> whole, const HoldOut& hold_out,
                                bool held) {
  const Dataset::Info& info = whole->info();
  std::span<const float> classes = ClassesOf(info);
  if (info.labels.class_names.empty() &&
      AreQuantities(std::ssize(std::set(classes.begin(), classes.end())), info.size))
    classes = {};
  const std::vector<bool> held_out = hold_out.Choose(info.size, classes);
  return std::make_shared<Part>(std::move(whole), held_out, held);
}

std::shared_ptr<Dataset> WithScaledTargets(std::shared_ptr<const Dataset> plain,
                                           const StoreProto& store) {
  const std::vector<bool> all(plain->info().size, true);
  auto scaled = std::make_shared<Part>(std::move(plain), all, true);
  Labels& labels = scaled->labels();
  const int width = store.target_scale_size();
  RequireField(labels.class_names.empty(), "store_conf.target_scale",
               "{} has classes, which cannot be scaled", labels.source);
  RequireField(labels.values.empty() || labels.shape.elements() == width, "store_conf.target_scale",
               "it needs one for each of the {} targets of {}, and has {}", labels.shape.elements(),
               labels.source, width);
  for (size_t i = 0; i < labels.values.size(); ++i) {
    const ColumnProto& scale = store.target_scale(static_cast<int>(i % width));
    labels.values[i] = static_cast<float>((labels.values[i] - scale.mean()) / scale.std());
  }
  return scaled;
}

}  // namespace singa::data
