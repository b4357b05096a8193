#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "singa/job.pb.h"
#include "singa/job/model.h"

namespace singa {

class ImageFiles;

/// Makes a model's samples of what its users have. Every failure is an InputError.
class SampleReader {
 public:
  /// Some samples, and a Prediction without values for each.
  using OnBatch = std::function<void(std::span<const float>, std::span<Prediction>)>;

  struct Options {
    int threads = 1;
    std::string encoding = {};  ///< Of text files. Empty means UTF-8.
    int64_t classes = 0;        ///< How many a label can name, or 0 if labels are real.
    bool binary = false;        ///< Whether real labels are probabilities.
    NoticeCallback on_notice = {};
    int64_t results = 1;  ///< How many values the model gives for a sample.
  };

  /// A data set whose samples fit the model.
  struct Opened {
    std::shared_ptr<const data::Dataset> dataset;
    bool starts_with_label = false;

    void Append(int64_t row, std::vector<float>& samples) const;
  };

  /// Returns how many samples of so many values are read at once.
  static int64_t BatchSizeFor(int64_t values);

  /// `input` is the model's, and must outlive this.
  SampleReader(const LayerProto& input, const Shape& shape, Options options)
      : input_(input), shape_(shape), options_(std::move(options)) {}

  std::vector<float> OfImage(std::string_view encoded) const;
  void ReadFiles(std::span<const std::filesystem::path> files, const OnBatch& on_batch) const;
  /// Calls `on_batch` with some samples, and the numbers of their pictures.
  void ReadImages(
      const ImageFiles& images,
      const std::function<void(std::span<const float>, std::span<const size_t>)>& on_batch) const;

  /// `input` is the model's, after Redirect.
  Opened Open(LayerProto input) const;

 private:
  int64_t BatchSize() const { return BatchSizeFor(std::max(shape_.elements(), options_.results)); }
  void Say(std::span<const std::string> notices) const;
  void ReadDataset(const LayerProto& input, const OnBatch& on_batch) const;
  void RequireLabel(float label, const std::string& source, int64_t row) const;

  const LayerProto& input_;
  const Shape shape_;
  const Options options_;
};

}  // namespace singa
