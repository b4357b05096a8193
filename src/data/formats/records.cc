#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/check.h"
#include "data/dataset.h"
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
bool Decode(RecordFormat format, const std::string& bytes, RecordProto& record) {
  if (format == RecordFormat::kKvFile) return record.ParseFromString(bytes);
  if (format == RecordFormat::kShard) {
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

const char* NameOf(RecordFormat format) {
  if (format == RecordFormat::kKvFile) return "RecordProto";
  return format == RecordFormat::kShard ? "Record" : "Datum, not encoded,";
}

class RecordDataset final : public Dataset {
 public:
  RecordDataset(const io::Path& path, RecordFormat format, bool with_labels)
      : format_(format),
        file_(format == RecordFormat::kLmdb ? io::OpenLmdb(path)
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

  RecordFormat format_;
  std::unique_ptr<io::Store> file_;
};

}  // namespace

std::shared_ptr<Dataset> OpenRecords(const io::Path& path, RecordFormat format, bool with_labels) {
  return std::make_shared<RecordDataset>(path, format, with_labels);
}

}  // namespace singa::data
