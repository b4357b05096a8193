#include "train/evaluator.h"

#include <algorithm>

#include "core/ceil_divide.h"
#include "core/check.h"
#include "net/passes/passes.h"
#include "net/tallies.h"
#include "singa/job.pb.h"
#include "train/performance_totals.h"

namespace singa {

Evaluator::Evaluator(std::shared_ptr<NeuralNet> net, std::optional<int64_t> max_batches)
    : net_(std::move(net)),
      samples_(net_->num_samples()),
      alone_(std::ranges::any_of(WholeLayersOf(*net_), IsOutput, &Layer::ToProto)) {
  Require(samples_ > 0, "a net needs an input layer to be evaluated");
  Require(!net_->tallies().metrics().empty() || alone_,
          "evaluation has nothing to report; put a loss or a kAccuracy in the {} phase",
          net_->options().phase == NetPhase::kValidation ? "kVal" : "kTest");
  const int64_t batch_size = net_->batch_size();
  if (max_batches && *max_batches <= samples_ / batch_size) samples_ = *max_batches * batch_size;
  if (const int64_t left = samples_ % batch_size; left > 0) {
    remainder_ = WithinField("", fmt::format("for the last {} of {} samples: ", left, samples_),
                             [&] { return net_->WithBatchSize(left); });
  }
}

void Evaluator::Measure(int64_t step, Performance& performance, const RunBatch& run_batch) const {
  const BatchShare& share = net_->setup().share;
  const int64_t batch_size = net_->batch_size();
  if (alone_ && share.group > 0) return;
  for (int64_t first = share.group * batch_size; first < samples_;
       first += (alone_ ? 1 : share.groups) * batch_size) {
    NeuralNet& net = samples_ - first >= batch_size ? *net_ : *remainder_;
    net.LoadBatch({.step = step, .first_sample = first});
    run_batch(net, performance);
  }
}

int64_t Evaluator::Rounds() const {
  return CeilDivide(samples_, net_->batch_size() * (alone_ ? 1 : net_->setup().share.groups));
}

Report Evaluator::ReportOf(int64_t step, const Performance& performance) const {
  return {step, net_->options().phase == NetPhase::kValidation ? "val" : "test",
          performance.totals().samples, performance.metrics()};
}

Report Evaluator::Run(int64_t step) const {
  Performance performance(*net_);
  Measure(step, performance, [](NeuralNet& net, Performance& measured) {
    net.Forward(false);
    measured.Update(net);
  });
  return ReportOf(step, performance);
}

Evaluator EvaluatorOf(const JobProto& job, NetPhase phase, std::shared_ptr<NeuralNet> net) {
  std::optional<int64_t> max_batches;
  if (phase == NetPhase::kTest && job.has_test_steps()) max_batches = job.test_steps();
  if (phase == NetPhase::kValidation && job.has_validate_steps())
    max_batches = job.validate_steps();
  return WithinField("neuralnet", "", [&] { return Evaluator(std::move(net), max_batches); });
}

}  // namespace singa
