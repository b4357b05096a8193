#pragma once

#include <functional>
#include <span>
#include <vector>

#include "singa/job.pb.h"
#include "singa/job/model.h"

namespace singa {

/// Makes a model's samples of what its users have. Every failure is an InputError.
class SampleReader {
 public:
  /// Some samples, and a Prediction without values for each.
  using OnBatch = std::function<void(std::span<const float>, std::span<Prediction>)>;

  /// `input` is the model's, and must outlive this. `on_notice` may be empty.
  SampleReader(const LayerProto& input, const Shape& shape, int threads, NoticeCallback on_notice)
      : input_(input), shape_(shape), threads_(threads), on_notice_(std::move(on_notice)) {}

  /// Gives a notice if the model seems to expect other values than an image file has.
  void NoteScale() const;
  std::vector<float> OfImage(std::string_view encoded) const;
  std::vector<float> OfRows(std::span<const TableRow> rows) const;
  /// `keep` names columns of a table.
  void ReadFiles(std::span<const std::filesystem::path> files, std::span<const std::string> keep,
                 const OnBatch& on_batch) const;

 private:
  int64_t BatchSize() const;
  void Say(std::span<const std::string> notices) const;
  void ReadImages(std::span<const std::filesystem::path> images, const OnBatch& on_batch) const;
  void ReadTable(const std::filesystem::path& file, std::span<const std::string> keep,
                 const OnBatch& on_batch) const;
  void ReadDataset(LayerProto input, const OnBatch& on_batch) const;

  const LayerProto& input_;
  const Shape shape_;
  const int threads_;
  const NoticeCallback on_notice_;
};

}  // namespace singa
