#pragma once

#include <cmath>
#include <deque>
#include <memory>
#include <optional>

#include "data/loader.h"
#include "net/input/input_field.h"
#include "net/input/packed_batch.h"
#include "singa/net/layer.h"
#include "singa/net/neural_net.h"

namespace singa {

/// Every type of input. It keeps one raw batch on the device, and puts it out standardised. Its
/// further outputs are the labels, if the data has any, and then the fields. A net that predicts
/// opens no data.
class InputLayer final : public Layer {
 public:
  static constexpr size_t kLabels = 1;  ///< The number of that output.

  void Define(Graph& graph) override;

  /// Makes that batch the resident one, unless it already is.
  void Load(const BatchPosition& position);
  /// Makes these samples, as stored and in row-major order, the resident batch.
  void Feed(std::span<const float> samples, std::span<const float> labels = {});
  /// The same for one output of a net that predicts, padded to its shape. The caller must feed all
  /// that are read.
  void FeedOutput(size_t output, std::span<const std::byte> values, std::span<const float> lengths);
  /// The numbers in the data set of the resident batch's samples.
  std::span<const int64_t> resident_indices() const;
  /// Makes the samples and fields from that number on the resident ones, in their stored order.
  void LoadStored(int64_t first);
  /// Has Load leave out the samples, as nothing but LoadStored's are read from now on.
  void SkipSamples();
  /// Leaves it without a resident batch.
  void DropBatch();
  /// Makes these values its output from the next pass on, whatever batch is resident.
  void FeedBack(const Tensor& values);

  /// Whether its batches would gain from being packed: it has rows of text, or generates several.
  bool WantsPacking() const;
  /// The outputs that would be packed.
  graph::PackedInputs OutputsToPack() const;
  /// Has it put out packed tokens, for a graph for which TryPacking has succeeded.
  void Pack(const graph::OpGraph& graph);
  /// Null unless that has been called.
  PackedBatch* packed() const { return packed_.get(); }

  /// That of the whole group.
  int64_t batch_size() const { return batch_size_; }
  /// Null in a net that predicts.
  const data::Dataset* dataset() const { return dataset_.get(); }
  /// How long it has waited for its batches so far.
  std::chrono::duration<double> waited() const {
    return loader_ ? loader_->waited() : std::chrono::duration<double>();
  }
  bool has_labels() const { return has_labels_; }
  bool has_masks() const { return has_labels_ && dataset_->info().labels.masks(); }
  bool IsLabels(size_t output) const { return has_labels_ && output == kLabels; }
  const std::deque<InputField>& fields() const { return fields_; }
  /// Returns the field whose values are that output, or null.
  const InputField* FieldAt(size_t output) const;
  InputField* FieldAt(size_t output);
  /// Returns the output that a source names after its colon: a field, its lengths, or for no name
  /// the samples. Throws InputError.
  size_t FindOutput(std::string_view wanted) const;
  /// Whether a step has one batch, and this net all of it.
  bool whole_step() const { return loading_.batch_size == shape()[0]; }
  /// How many tokens there are, if it puts out ids. Otherwise 0.
  int64_t vocabulary_size() const { return vocabulary_size_; }
  const Tensor& batch_labels() const { return labels_; }
  /// For the Define of `reader`. Returns the labels, or a field that serves as such, of all the
  /// batches of the current step, over the whole group.
  Tensor StepLabelsFor(const Layer& reader, size_t output);
  /// Throws InputError, with the file and row, unless every label in that output is a class or is
  /// `ignored`. So will Feed.
  void RequireClasses(size_t output, int64_t classes, float ignored);
  /// Throws InputError, with the file and row, unless that output will only ever have whole numbers
  /// from 0 to `most`. `noun` is what they are to their reader.
  void RequireWholeNumbers(size_t output, int64_t most, std::string_view noun);
  /// For a field, those two only add to its demands. Once the net has all its layers, this throws
  /// InputError, with the file and row, unless the data meets them.
  void RequireDemandsOnFields() const;
  /// Throws InputError unless both inputs will always be at the same row of their data.
  void RequireInStepWith(const InputLayer& other) const;

 private:
  /// Opens the data, and returns the shape of this worker's samples.
  Shape Open();
  void AllocateBatch();
  /// That of the resident batch's first sample among those of its step.
  int64_t FirstRowInStep() const;
  /// Whether the workers of its group pack their batches for one bucket, as NCCL needs them all to
  /// replay the same recording. They know only each other's labels, and so share no prefix.
  bool SharesBuckets() const;
  void ShareBucket();
  /// `samples` are those of the rows from `row` on.
  void LoadRows(const data::Loader::Batch& step, std::span<const std::byte> samples, int64_t row);
  void WriteOutput(size_t output, const Tensor& y) const;
  /// `source` is null for a batch that is fed.
  void RequireClassesIn(std::span<const float> labels, const data::Dataset* source, int64_t classes,
                        float ignored) const;
  void AddFields(Graph& graph);

  std::shared_ptr<const data::Dataset> dataset_;
  data::Loader::Options loading_;
  int64_t batch_size_ = 0;
  int64_t skip_ = 0;
  int64_t vocabulary_size_ = 0;
  std::shared_ptr<data::Loader> loader_, stored_loader_;
  const data::Loader::Batch* step_ = nullptr;  // All the batches of the resident one's step.
  BatchPosition resident_;
  bool fed_ = false;
  bool has_labels_ = false;
  std::deque<InputField> fields_;
  std::unique_ptr<PackedBatch> packed_;
  std::vector<std::pair<int64_t, float>> class_rules_;
  Tensor mean_, deviation_, raw_, labels_, step_labels_, fed_back_;
  bool feeding_back_ = false;
};

/// The input whose labels or field are the second source of a loss. Throws InputError if it has
/// another.
InputLayer& LabellerOf(const Layer& loss);

/// InputLayer::RequireWholeNumbers, if that source of the layer is an input.
void RequireWholeNumbersFrom(const Layer& layer, size_t source, int64_t most,
                             std::string_view noun);

/// That of the input at which the layer's chain of first sources starts, or 0.
int64_t VocabularySizeOf(const Layer& layer);

}  // namespace singa
