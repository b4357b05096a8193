#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "singa/core/device.h"
#include "singa/core/export.h"
#include "singa/core/shape.h"
#include "singa/train/report.h"

namespace singa {

struct ModelOptions {
  DeviceOptions device = {};
  /// Changes to the job in the model, as for Job::FromFile.
  std::vector<std::string> overrides = {};
};

/// A trained net with its preprocessing. It needs nothing but its file. Threads may share one, and
/// then take turns. A bad file or argument is an InputError.
class SINGA_API Model {
 public:
  /// `path` is a model, or a run folder or checkpoint that holds one.
  static Model Load(const std::filesystem::path& path, const ModelOptions& options = {});
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  /// Of one sample. Like the two Predict functions, it is for a net whose output needs one input.
  Shape input_shape() const;
  /// The values per sample that Predict returns: the input of the weightiest loss.
  int64_t output_size() const;
  /// Whether those values are the probabilities of classes.
  bool classifies() const;

  /// `samples` are any number of samples, row-major and as a data file holds them: the model does
  /// its own standardising.
  std::vector<float> Predict(std::span<const float> samples) const;
  /// Calls `on_row` with the result for each sample of an IDX file or kvfile, in order.
  void PredictFile(const std::filesystem::path& data,
                   const std::function<void(std::span<const float>)>& on_row) const;

  /// Evaluates every sample of `data` once, or without it, of the job's test data. `labels` is for
  /// an IDX file whose labels are not named after it.
  Report Test(const std::filesystem::path& data = {},
              const std::filesystem::path& labels = {}) const;

 private:
  class State;
  explicit Model(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace singa
