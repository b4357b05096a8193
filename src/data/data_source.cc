#include "singa/data/data_source.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/dataset.h"
#include "data/fields.h"

namespace singa {
namespace {

void CopyRow(const std::vector<float>& rows, int64_t count, int64_t index, std::span<float> row) {
  Require(index >= 0 && index < count && row.size() * count == rows.size(),
          "the data in memory has no row {} of {} values", index, row.size());
  std::ranges::copy(std::span(rows).subspan(index * row.size(), row.size()), row.begin());
}

class SourceDataset final : public data::Dataset {
 public:
  SourceDataset(std::shared_ptr<DataSource> source, const std::string& name)
      : source_(std::move(source)) {
    const DataSource::Info found = source_->Open();
    Require(found.size > 0 && found.sample.elements() > 0,
            "{} has {} samples of the shape {}, which is no data", name, found.size, found.sample);
    info_ = {.source = name,
             .size = found.size,
             .shape = found.sample,
             .dtype = DType::kFloat32,
             .exact_shape = true,
             .lazy = dynamic_cast<const MemoryData*>(source_.get()) == nullptr};
    info_.generated = info_.lazy;
    info_.fields = found.fields;
    data::RequireFieldSpecs(info_.fields, name);
    if (found.label) LoadLabels(*found.label);
    std::vector<float> sample(info_.lazy ? 0 : info_.shape.elements());
    for (int64_t index = 0; !info_.lazy && index < info_.size; ++index) ReadChecked(index, sample);
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    ReadChecked(index, {reinterpret_cast<float*>(sample.data()), sample.size() / sizeof(float)});
  }

  int64_t ReadField(int64_t index, size_t field, std::span<std::byte> bytes) const override {
    const FieldSpec& spec = info_.fields[field];
    std::ranges::fill(bytes, std::byte{0});
    const int64_t length = spec.integer
                               ? source_->ReadIntegers(index, field, data::As<int64_t>(bytes))
                               : source_->ReadReals(index, field, data::As<float>(bytes));
    if (!spec.integer) RequireFinite(data::As<float>(bytes), index, "value");
    if (!spec.varies) return 0;
    Require(length >= 1 && length <= spec.shape[0],
            "{}: row {} gives \"{}\" the length {}, which must be from 1 to {}", info_.source,
            index + 1, spec.name, length, spec.shape[0]);
    return length;
  }

 private:
  /// A source that changes its samples at random would get another split in every run.
  std::vector<uint64_t> HashContents() const override {
    constexpr int64_t kReadTwice = 32;
    std::vector<uint64_t> hashes = Dataset::HashContents();
    std::vector<std::byte> sample(sample_bytes());
    for (int64_t index = 0; index < std::min(info_.size, kReadTwice); ++index) {
      Read(index, sample);
      Require(data::HashOf(sample) == hashes[index], "{}: row {} {}", info_.source, index + 1,
              data::kChangesBetweenReadings);
    }
    return hashes;
  }

  void ReadChecked(int64_t index, std::span<float> values) const {
    source_->ReadSample(index, values);
    RequireFinite(values, index, "value");
  }

  void LoadLabels(const Shape& shape) {
    info_.labels = {std::vector<float>(shape.Batch(info_.size).elements()), shape, info_.source};
    const int64_t width = shape.elements();
    for (int64_t index = 0; index < info_.size; ++index) {
      const std::span label = std::span(info_.labels.values).subspan(index * width, width);
      source_->ReadLabel(index, label);
      RequireFinite(label, index, "label");
    }
  }

  void RequireFinite(std::span<const float> values, int64_t index, const char* what) const {
    const auto bad = std::ranges::find_if(values, [](float x) { return !std::isfinite(x); });
    if (bad != values.end()) Fail("{}: row {} has the {} {}", info_.source, index + 1, what, *bad);
  }

  std::shared_ptr<DataSource> source_;
};

}  // namespace

void DataSource::ReadLabel(int64_t /*index*/, std::span<float> /*values*/) const {
  Fail("a data source that says it has labels must override ReadLabel");
}

int64_t DataSource::ReadReals(int64_t /*index*/, size_t /*field*/,
                              std::span<float> /*values*/) const {
  Fail("a data source that says it has a field of reals must override ReadReals");
}

int64_t DataSource::ReadIntegers(int64_t /*index*/, size_t /*field*/,
                                 std::span<int64_t> /*values*/) const {
  Fail("a data source that says it has a field of integers must override ReadIntegers");
}

MemoryData::MemoryData(const Shape& sample, std::vector<float> samples, std::vector<float> labels)
    : info_{.sample = sample}, samples_(std::move(samples)), labels_(std::move(labels)) {
  const int64_t width = sample.elements();
  Require(width > 0 && !samples_.empty() && samples_.size() % width == 0,
          "{} values are not a whole number of samples {}", samples_.size(), sample);
  info_.size = std::ssize(samples_) / width;
  Require(labels_.size() % info_.size == 0, "{} labels do not divide among {} samples",
          labels_.size(), info_.size);
  const int64_t each = std::ssize(labels_) / info_.size;
  if (each > 0) info_.label = each == 1 ? Shape() : Shape{each};
}

void MemoryData::ReadSample(int64_t index, std::span<float> values) const {
  CopyRow(samples_, info_.size, index, values);
}

void MemoryData::ReadLabel(int64_t index, std::span<float> values) const {
  CopyRow(labels_, info_.size, index, values);
}

std::shared_ptr<data::Dataset> data::OpenSource(std::shared_ptr<DataSource> source,
                                                const std::string& name) {
  return std::make_shared<SourceDataset>(std::move(source), name);
}

}  // namespace singa
