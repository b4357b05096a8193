#pragma once

#include <memory>
#include <optional>

#include "data/loader.h"
#include "singa/net/layer.h"
#include "singa/net/neural_net.h"

namespace singa {

/// Every type of input. It keeps one raw batch on the device, and puts it out standardised, with
/// its labels as a second output if the data has any. A net that predicts opens no data.
class InputLayer final : public Layer {
 public:
  static constexpr size_t kLabels = 1;  ///< The number of that output.

  void Setup(const LayerProto& proto, Sources srclayers) override;
  MemoryUse Prepare() override;
  void ComputeFeature(bool training, Sources srclayers) override;
  std::optional<Layout> layout() const override { return Layout::kChannelsLast; }

  /// Makes that batch the resident one, unless it already is.
  void Load(const BatchPosition& position);
  /// Makes these samples, as stored and in row-major order, the resident batch.
  void Feed(std::span<const float> samples, std::span<const float> labels = {});

  /// That of the whole group.
  int64_t batch_size() const { return batch_size_; }
  /// Null in a net that predicts.
  const data::Dataset* dataset() const { return dataset_.get(); }
  bool has_labels() const { return num_outputs() > kLabels; }
  /// The labels of all the batches of the current step, over the whole group.
  const Tensor& step_labels() const { return step_labels_; }

  /// Throws InputError, with the file and row, unless every label is a class or is `ignored`. So
  /// will Feed.
  void RequireClasses(int64_t classes, float ignored);
  /// Throws InputError unless both inputs will always be at the same row of their data.
  void RequireInStepWith(const InputLayer& other) const;

 private:
  void RequireClassesIn(std::span<const float> labels, std::string_view source, int64_t classes,
                        float ignored) const;
  /// Whether a step has one batch, and this net all of it.
  bool whole_step() const { return loading_.batch_size == shape()[0]; }

  std::shared_ptr<const data::Dataset> dataset_;
  data::Loader::Options loading_;
  int64_t batch_size_ = 0;
  int64_t skip_ = 0;
  std::optional<data::Loader> loader_;
  const data::Loader::Batch* step_ = nullptr;  // All the batches of the resident one's step.
  BatchPosition resident_;
  bool fed_ = false;
  std::vector<std::pair<int64_t, float>> class_rules_;
  Tensor mean_, deviation_, raw_, labels_, step_labels_;
};

/// The input whose labels are the second source of a loss. Throws InputError if it has another.
InputLayer& LabellerOf(const Layer& loss);

}  // namespace singa
