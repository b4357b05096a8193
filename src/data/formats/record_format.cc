#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/check.h"
#include "data/dataset.h"
#include "data/formats/registered.h"
#include "data/open_input.h"
#include "io/folder.h"
#include "io/formats/kvfile.h"
#include "io/formats/lmdb_store.h"
#include "singa/record.pb.h"

namespace singa::data {
namespace {

int64_t CountValues(const RecordProto& record) {
  return record.data().empty() ? std::ssize(record.pixel()) : record.data_size();
}

/// The record's own shape if that fits its values, and otherwise a flat one.
Shape ShapeOf(const RecordProto& record) {
  const int64_t count = CountValues(record);
  if (record.shape().empty() || record.shape_size() >= static_cast<int>(Shape::kMaxRank)) {
    return {count};
  }
  Shape shape;
  int64_t product = 1;
  for (const int32_t size : record.shape()) {
    product *= size;
    if (size <= 0 || product > count) return {count};
    shape.push_back(size);
  }
  return product == count ? shape : Shape{count};
}

/// Reads any kind of record as a RecordProto. False if it is not of that kind.
bool Decode(RecordContainer format, const std::string& bytes, RecordProto& record) {
  if (format == RecordContainer::kKvFile) return record.ParseFromString(bytes);
  if (format == RecordContainer::kShard) {
    thread_local ShardRecord wrapper;
    if (!wrapper.ParseFromString(bytes)) return false;
    record = wrapper.image();
    return true;
  }
  thread_local CaffeDatum datum;
  if (!datum.ParseFromString(bytes) || datum.encoded()) return false;
  record.Clear();
  for (const int32_t size : {datum.channels(), datum.height(), datum.width()})
    record.add_shape(size);
  if (datum.has_label()) record.set_label(datum.label());
  record.set_pixel(datum.data());
  if (datum.data().empty()) *record.mutable_data() = datum.float_data();
  return true;
}

const char* NameOf(RecordContainer format) {
  if (format == RecordContainer::kKvFile) return "RecordProto";
  return format == RecordContainer::kShard ? "Record" : "Datum, not encoded,";
}

class RecordDataset final : public Dataset {
 public:
  RecordDataset(const io::Path& path, RecordContainer format, bool with_labels)
      : format_(format),
        file_(format == RecordContainer::kLmdb ? io::OpenLmdb(path)
                                               : std::make_unique<io::KvFile>(path)) {
    info_ = {.source = file_->path().string(), .size = file_->size()};
    info_.shape = ShapeOf(Parse(0));
    info_.labels.source = info_.source;
    bool labelled = false;
    for (int64_t index = 0; index < info_.size; ++index) {
      const RecordProto& record = ParseSample(index);
      for (const float value : record.data()) {
        Require(std::isfinite(value), "{}: row {} holds {}, and every value must be finite",
                info_.source, index + 1, value);
      }
      if (!record.data().empty()) info_.dtype = DType::kFloat32;
      info_.labels.values.push_back(static_cast<float>(record.label()));
      labelled = labelled || record.has_label();
    }
    // A writer may leave out a label of 0, but a file without any is not all of class 0.
    if (!with_labels || !labelled) info_.labels.values.clear();
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    const RecordProto& record = ParseSample(index);
    if (info_.dtype == DType::kUInt8) {
      Require(record.data().empty(), "{}: the file has changed since it was opened", info_.source);
      std::memcpy(sample.data(), record.pixel().data(), sample.size());
    } else if (!record.data().empty()) {
      std::memcpy(sample.data(), record.data().data(), sample.size());
    } else {
      std::ranges::transform(record.pixel(), reinterpret_cast<float*>(sample.data()),
                             [](char pixel) { return static_cast<uint8_t>(pixel); });
    }
  }

 private:
  /// The result lasts until this thread's next call, which reuses its memory.
  const RecordProto& Parse(int64_t index) const {
    thread_local std::string bytes;
    thread_local RecordProto record;
    file_->Read(index, bytes);
    Require(Decode(format_, bytes, record) && CountValues(record) > 0,
            "{}: row {} is not a {} with pixels or data", info_.source, index + 1, NameOf(format_));
    return record;
  }

  const RecordProto& ParseSample(int64_t index) const {
    const RecordProto& record = Parse(index);
    Require(CountValues(record) == info_.shape.elements(),
            "{}: row {} has {} values, but row 1 has {}", info_.source, index + 1,
            CountValues(record), info_.shape.elements());
    return record;
  }

  RecordContainer format_;
  std::unique_ptr<io::Store> file_;
};

RecordContainer ContainerOf(const StoreProto& store) {
  if (store.backend() == "shard") return RecordContainer::kShard;
  if (store.backend() == "lmdb") return RecordContainer::kLmdb;
  RequireField(store.backend() == "kvfile", "store_conf.backend",
               "records cannot be read from the backend \"{}\"; use \"kvfile\", \"shard\", "
               "\"lmdb\", \"cifar10\" or \"cifar100\"",
               store.backend());
  return RecordContainer::kKvFile;
}

std::shared_ptr<Dataset> OpenRecordInput(LayerProto& input) {
  const StoreProto& store = input.store_conf();
  RequireFile("store_conf.path", store.path());
  if (store.backend() == "cifar10" || store.backend() == "cifar100")
    return OpenCifar(store.path(), store.backend() == "cifar100");
  return OpenRecords(store.path(), ContainerOf(store), store.has_label());
}

std::optional<std::string> RecogniseRecords(const io::Path& data) {
  if (!io::IsFolder(data)) return io::IsKvFile(data) ? std::optional("") : std::nullopt;
  for (const auto& [file, backend] : {std::pair<const char*, const char*>("shard.dat", ""),
                                      {"data.mdb", "lmdb"},
                                      {"data_batch_1.bin", "cifar10"},
                                      {"fine_label_names.txt", "cifar100"}}) {
    if (io::Exists(data / file)) return backend;
  }
  return std::nullopt;
}

/// Nothing tells a shard from a kvfile, or one of CIFAR's batches from noise.
bool HasUnmarkedFiles(const StoreProto& store) {
  return store.backend() == "shard" || store.backend().starts_with("cifar");
}

std::optional<StoreProto::ChannelOrder> OrderOfRecords(const StoreProto& store) {
  if (store.backend() == "lmdb") return store.lmdb_order();
  return store.backend().starts_with("cifar") ? std::optional(StoreProto::kRGB) : std::nullopt;
}

}  // namespace

std::shared_ptr<Dataset> OpenRecords(const io::Path& path, RecordContainer format,
                                     bool with_labels) {
  return std::make_shared<RecordDataset>(path, format, with_labels);
}

DataFormat RecordFormat() {
  return {.type = kRecordInput,
          .open = OpenRecordInput,
          .recognise = RecogniseRecords,
          .claims = HasUnmarkedFiles,
          .channel_order = OrderOfRecords,
          .augmentable = true};
}

}  // namespace singa::data
