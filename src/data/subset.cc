#include "data/subset.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "io/table/table.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

class Part final : public Dataset {
 public:
  Part(std::shared_ptr<const Dataset> whole, const std::vector<bool>& chosen)
      : whole_(std::move(whole)) {
    info_ = whole_->info();
    const std::vector<float> values = std::exchange(info_.labels.values, {});
    const std::vector<uint64_t> masks = std::exchange(info_.labels.mask_hashes, {});
    const int64_t width = std::ssize(values) / info_.size;
    for (int64_t index = 0; index < info_.size; ++index) {
      if (!chosen[index]) continue;
      indices_.push_back(index);
      if (!masks.empty()) info_.labels.mask_hashes.push_back(masks[index]);
      std::copy_n(values.begin() + index * width, width, std::back_inserter(info_.labels.values));
    }
    info_.size = std::ssize(indices_);
    if (!info_.split_keys) return;
    SplitKeys keys = *info_.split_keys;
    io::KeepRows(chosen, keys.groups);
    io::KeepRows(chosen, keys.first_times);
    io::KeepRows(chosen, keys.last_times);
    info_.split_keys = std::make_shared<const SplitKeys>(std::move(keys));
  }

  Labels& labels() { return info_.labels; }
  void Note(std::string notice) { info_.notices.push_back(std::move(notice)); }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    whole_->Read(indices_[index], sample);
  }
  void ReadLabels(int64_t index, std::span<float> labels) const override {
    info_.rows || info_.labels.masks() ? whole_->ReadLabels(indices_[index], labels)
                                       : Dataset::ReadLabels(index, labels);
  }
  int64_t ReadField(int64_t index, size_t field, std::span<std::byte> values) const override {
    return whole_->ReadField(indices_[index], field, values);
  }
  Canvas ReadCanvas(int64_t index, const Shape& shape) const override {
    return whole_->ReadCanvas(indices_[index], shape);
  }
  std::string Locate(int64_t index) const override { return whole_->Locate(indices_[index]); }
  std::optional<WindowScale> ScaleOf(int64_t index) const override {
    return whole_->ScaleOf(indices_[index]);
  }
  void Anticipate(int64_t index) const override { whole_->Anticipate(indices_[index]); }

 private:
  std::vector<uint64_t> HashContents() const override {
    const std::vector<uint64_t>& all = whole_->ContentHashes();
    std::vector<uint64_t> hashes(indices_.size());
    std::ranges::transform(indices_, hashes.begin(), [&](int64_t index) { return all[index]; });
    return hashes;
  }

  std::shared_ptr<const Dataset> whole_;
  std::vector<int64_t> indices_;
};

}  // namespace

std::shared_ptr<const Dataset> SubsetOf(std::shared_ptr<const Dataset> whole,
                                        const std::vector<bool>& chosen,
                                        const std::string& notice) {
  auto part = std::make_shared<Part>(std::move(whole), chosen);
  if (!notice.empty()) part->Note(notice);
  return part;
}

std::shared_ptr<Dataset> WithScaledTargets(std::shared_ptr<const Dataset> plain,
                                           const StoreProto& store) {
  const std::vector<bool> all(plain->info().size, true);
  auto scaled = std::make_shared<Part>(std::move(plain), all);
  Labels& labels = scaled->labels();
  const int width = store.target_scale_size();
  RequireField(labels.class_names.empty() && !labels.padded(), "store_conf.target_scale",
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
