#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "io/formats/safetensors.h"
#include "singa/train/report.h"

namespace singa {

class JobProto;
class NeuralNet;

/// Throws FieldError within the job unless validation reports its best_metric, and the better end
/// of that is known.
void RequireBestMetric(const JobProto& job, NeuralNet& validation_net);

/// Adds to the start of a model file a hash of all but the weights that its validation scores
/// depend on, if it has the digest of some validation data.
void StoreValidationDigest(io::TensorFile& model);

/// Keeps the model that is best by the job's best_metric. The file holds its own score, so that the
/// two cannot disagree after a crash.
class BestModel {
 public:
  /// The job must outlive this.
  BestModel(io::Path path, const JobProto& job) : path_(std::move(path)), job_(job) {}

  /// Takes up a sound file that is already there. If it was scored under other conditions than
  /// those of `model`, which is the start of this run's files, `rescore()` gives its score. Throws
  /// what that throws.
  void TakeUp(const io::TensorFile& model, const std::function<Report()>& rescore);

  /// Saves `snapshot()` if `validation` is the best so far.
  void Offer(const Report& validation, const std::function<io::TensorFile()>& snapshot);

  /// That of the best so far, if there is one.
  const std::optional<Report>& validation() const { return validation_; }

 private:
  /// The metric and then the loss, with such signs that more is better. Nothing unless both are
  /// finite.
  std::optional<std::pair<double, double>> ScoreOf(const Report& validation) const;

  io::Path path_;
  const JobProto& job_;
  std::optional<Report> validation_;
};

}  // namespace singa
