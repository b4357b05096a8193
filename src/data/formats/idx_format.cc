#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "data/dataset.h"
#include "data/formats/registered.h"
#include "data/open_input.h"
#include "io/folder.h"
#include "io/formats/idx.h"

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

/// The labels of "x-images-idx3-ubyte" are by custom in "x-labels-idx1-ubyte".
io::Path FindLabelFile(const io::Path& samples) {
  const auto replaced = [](std::string name, std::string_view from, std::string_view to) {
    const size_t at = name.rfind(from);
    return at == std::string::npos ? name : name.replace(at, from.size(), to);
  };
  const std::string name = replaced(samples.filename().string(), "images", "labels");
  if (name == samples.filename()) return {};
  for (const std::string& candidate : {replaced(name, "idx3", "idx1"), name}) {
    if (io::Exists(samples.parent_path() / candidate)) return samples.parent_path() / candidate;
  }
  return {};
}

std::shared_ptr<Dataset> OpenIdxInput(LayerProto& input) {
  const StoreProto& store = input.store_conf();
  RequireFile("store_conf.path", store.path());
  RequireField(store.has_label() || !store.has_label_path(), "store_conf.label_path",
               "label_path contradicts has_label: false; remove one of them");
  if (store.has_label_path()) RequireFile("store_conf.label_path", store.label_path());
  io::Path labels = store.label_path();
  if (labels.empty() && store.has_label()) labels = FindLabelFile(store.path());
  return OpenIdx(store.path(), labels);
}

std::optional<std::string> RecogniseIdx(const io::Path& data) {
  return !io::IsFolder(data) && io::IsIdx(data) ? std::optional("") : std::nullopt;
}

}  // namespace

std::shared_ptr<Dataset> OpenIdx(const io::Path& path, const io::Path& label_path) {
  return std::make_shared<IdxDataset>(path, label_path);
}

DataFormat IdxFormat() {
  return {.type = kIdxInput,
          .open = OpenIdxInput,
          .label_hint = HintAtLabelFile,
          .recognise = RecogniseIdx,
          .holds_arrays = true,
          .augmentable = true};
}

}  // namespace singa::data
