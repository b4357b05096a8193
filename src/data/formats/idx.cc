#include "io/formats/idx.h"

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "data/dataset.h"

namespace singa::data {
namespace {

Labels LoadLabels(const io::Path& path, const Dataset::Info& samples) {
  const io::IdxArray array = io::ReadIdx(path);
  Require(array.shape[0] == samples.size, "{}: it has {} labels, but {} has {} samples",
          path.string(), array.shape[0], samples.source, samples.size);
  Labels labels{std::vector<float>(array.shape.elements()), array.shape.Sample(), path.string()};
  if (array.dtype == DType::kFloat32) {
    std::memcpy(labels.values.data(), array.bytes.data(), array.bytes.size());
  } else {
    for (size_t i = 0; i < array.bytes.size(); ++i) {
      labels.values[i] = std::to_integer<uint8_t>(array.bytes[i]);
    }
  }
  return labels;
}

class IdxDataset final : public Dataset {
 public:
  IdxDataset(const io::Path& path, const io::Path& label_path) {
    io::IdxArray array = io::ReadIdx(path);
    info_ = {path.string(), array.shape[0], array.shape.Sample(), array.dtype};
    if (!label_path.empty()) info_.labels = LoadLabels(label_path, info_);
    bytes_ = std::move(array.bytes);
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    std::memcpy(sample.data(), &bytes_[index * sample.size()], sample.size());
  }

  /// Shuffled samples are all cache misses, which this lets overlap.
  void Anticipate(int64_t index) const override {
    constexpr size_t kCacheLine = 64;
    constexpr size_t kEnough = 1024;  // The CPU follows a longer run by itself.
    const size_t size = sample_bytes();
    for (size_t at = 0; at < std::min(size, kEnough); at += kCacheLine) {
      __builtin_prefetch(&bytes_[index * size + at]);
    }
  }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace

std::shared_ptr<Dataset> OpenIdx(const io::Path& path, const io::Path& label_path) {
  return std::make_shared<IdxDataset>(path, label_path);
}

}  // namespace singa::data
