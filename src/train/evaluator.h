#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "singa/train/performance.h"

namespace singa {

class JobProto;

/// Takes a net through its data from the first sample on, each sample once. A second, smaller
/// instance of the net takes those that do not fill a batch.
class Evaluator {
 public:
  /// Runs one loaded batch and adds it to the Performance.
  using RunBatch = std::function<void(NeuralNet&, Performance&)>;

  /// Without `max_batches`, it covers the whole set.
  Evaluator(std::shared_ptr<NeuralNet> net, std::optional<int64_t> max_batches);

  NeuralNet& net() const { return *net_; }

  /// Runs this net's batches, which are all of them unless it takes turns with others.
  void Measure(int64_t step, Performance& performance, const RunBatch& run_batch) const;
  /// How many batches the net with the most turns has.
  int64_t Rounds() const;
  Report ReportOf(int64_t step, const Performance& performance) const;
  /// Both, with a plain forward pass for each batch.
  Report Run(int64_t step) const;

 private:
  std::shared_ptr<NeuralNet> net_;
  std::unique_ptr<NeuralNet> remainder_;
  int64_t samples_;
  bool alone_;  // With output layers, the first of the nets that take turns takes them all.
};

/// One that keeps to the job's test_steps or validate_steps. Throws FieldError within the job.
Evaluator EvaluatorOf(const JobProto& job, NetPhase phase, std::shared_ptr<NeuralNet> net);

}  // namespace singa
