#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/file.h"
#include "singa/core/tensor.h"
#include "singa/data/data_source.h"

namespace singa::data {

/// The labels of a whole data set.
struct Labels {
  std::vector<float> values;  ///< Empty if there are none.
  Shape shape;                ///< Of one sample's: a scalar, for a class.
  std::string source;         ///< The file that they came from, for messages.
};

/// Samples of one shape that can be read in any order, by any thread. Opening a file checks all of
/// it, so bad data is found before training starts.
class Dataset {
 public:
  struct Info {
    std::string source;  ///< The file, for messages.
    int64_t size = 0;
    Shape shape;  ///< Of one sample, as stored.
    DType dtype = DType::kUInt8;
    bool exact_shape = false;  ///< Otherwise two axes are a grey image.
    Labels labels;
  };

  virtual ~Dataset() = default;

  const Info& info() const { return info_; }
  size_t sample_bytes() const { return info_.shape.elements() * SizeOf(info_.dtype); }

  /// Fills `sample`, of sample_bytes(). Allocates nothing once it is warm.
  virtual void Read(int64_t index, std::span<std::byte> sample) const = 0;
  /// A hint that this sample is about to be read.
  virtual void Anticipate(int64_t /*index*/) const {}

 protected:
  Info info_;
};

/// An IDX file, held in memory, with the labels in a second one unless `label_path` is empty.
std::shared_ptr<Dataset> OpenIdx(const io::Path& path, const io::Path& label_path);

/// A kvfile of RecordProto messages, which stays on disk.
std::shared_ptr<Dataset> OpenRecords(const io::Path& path, bool with_labels);

/// Random bytes and classes, the same each time. Without classes there are no labels.
std::shared_ptr<Dataset> MakeRandomDataset(int64_t size, const Shape& shape, int64_t classes);

/// Messages call it `name`.
std::shared_ptr<Dataset> OpenSource(std::shared_ptr<DataSource> source, const std::string& name);

/// Any data set's sample as floats.
std::vector<float> ReadFloats(const Dataset& dataset, int64_t index);

}  // namespace singa::data
