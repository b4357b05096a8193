#include "singa/train/worker.h"

#include <optional>

#include "comm/worker_group.h"
#include "core/check.h"
#include "net/layer_passes.h"
#include "net/layer_state.h"
#include "net/param_store.h"
#include "net/shard/gather_window.h"
#include "ops/kernels/elementwise.h"
#include "train/run_length.h"
#include "train/worker_state.h"

namespace singa {
namespace {

/// Leaves an evaluation when the observer wants to stop.
struct Stopped : std::exception {};

bool Due(int64_t step, int64_t period, int64_t after) {
  return period > 0 && step >= after && (step - after) % period == 0;
}

/// Gives every worker the first one's running statistics, which differ if batch norm is not
/// synchronised.
void ShareStatistics(comm::WorkerGroup& group, const NeuralNet& net) {
  const Tensor statistics = net.setup().params->common_statistics();
  if (statistics.size() == 0) return;
  if (group.rank() > 0) ops::Fill(statistics, 0);
  group.Sum(statistics);
}

/// Adds the other workers' parts of an evaluation. Returns whether any of them left it early.
bool MergeTotals(comm::WorkerGroup& group, const NeuralNet& net, Performance& performance,
                 bool left_early) {
  PerformanceTotals totals = performance.totals();
  if (net.setup().share.worker > 0) totals.samples = 0;  // The first has counted the same ones.
  std::array<double, 2> counts = {static_cast<double>(totals.samples), left_early ? 1.0 : 0.0};
  group.layers().Sum(counts);
  group.layers().Sum(totals.sums);
  group.layers().Sum(totals.counts);
  totals.samples = static_cast<int64_t>(counts[0]);
  performance.Restore(totals);
  return counts[1] > 0;
}

/// The workers of a partitioned or sharded net need each other for every batch, and can only leave
/// together. They vote now and then, which also keeps an early stage from running far ahead.
bool AgreeToLeave(comm::WorkerGroup& group, int64_t batch, bool wish) {
  constexpr int64_t kBatchesPerVote = 8;
  if (batch % kBatchesPerVote != 0) return false;
  std::array<float, 1> votes = {wish ? 1.0F : 0.0F};
  group.layers().Sum(votes);
  return votes[0] > 0;
}

comm::BlobChannel& BlobChannelOf(const ParamExchange& exchange) {
  Require(exchange.group() != nullptr, "a worker that is alone in its group cannot pass blobs");
  return exchange.group()->blob_channel();
}

}  // namespace

// NOLINTBEGIN(readability-make-member-function-const): they change the worker's state.
Worker::Worker(int group_id, int worker_id) : group_id_(group_id), worker_id_(worker_id) {}
Worker::~Worker() = default;

WorkerState& Worker::state() const {
  Require(state_ != nullptr, "the worker has not been set up");
  return *state_;
}

void Worker::Setup(const JobProto& job, std::shared_ptr<NeuralNet> train_net) {
  RequireField(train_net->num_samples() > 0, "neuralnet", "the training net has no input layer");
  RequireField(train_net->options().micro_batches % job.updater().accumulate() == 0,
               "updater.accumulate", "the job accumulates {} batches, but its net was built for {}",
               job.updater().accumulate(), train_net->options().micro_batches);
  state_ = std::make_unique<WorkerState>();
  WorkerState& s = *state_;
  s.job = job;
  s.train_net = std::move(train_net);
  s.steps = {job.step(), EndOf(job, *s.train_net), job.warmup_steps()};
  s.position = {.step = job.step(), .samples = job.step() * samples_per_step()};
  s.updater = WithinField("updater", "", [&] {
    return std::make_unique<Updater>(job.updater(), *s.train_net, s.steps);
  });
  s.norms =
      std::make_unique<ParamNorms>(*s.train_net->setup().params, s.train_net->options().device);
  if (PlanOf(*s.train_net) != nullptr) s.pipeline = std::make_unique<Pipeline>(*s.train_net);
  s.SetExchange(std::make_unique<LocalExchange>(s.updater->parts()));
}

void Worker::set_test_net(std::shared_ptr<NeuralNet> net) {
  state().test = EvaluatorOf(state().job, NetPhase::kTest, std::move(net));
}

void Worker::set_validation_net(std::shared_ptr<NeuralNet> net) {
  state().validation = EvaluatorOf(state().job, NetPhase::kValidation, std::move(net));
}

bool Worker::Run() {
  WorkerState& s = state();
  Performance performance(train_net());
  performance.Restore(s.position.unreported);
  for (Param* param : train_net().params()) Put(*param, s.position.step);
  for (Param* param : train_net().params()) Get(*param, s.position.step);
  s.granted_step = -1;
  bool stopped = false;
  try {
    while (!StopNow(s.position.step)) {
      Agree(s.position.step);
      if (s.granted.stop) throw Stopped();
      if (s.granted.finish) {
        s.steps.end = s.position.step;
      } else {
        RunOneBatch(s.position.step, performance);
      }
    }
  } catch (const Stopped&) {
    stopped = true;
  }
  Checkpoint(performance);
  s.exchange->Finish(s.position.step);
  if (stopped) return false;
  try {
    // As at any step, a run that resumes here repeats all the reports that carry its number.
    if (s.job.disp_freq() > 0) ReportTraining(s.position.step, performance);
    if (s.validation) Test(s.position.step, NetPhase::kValidation);
    if (s.test) Test(s.position.step, NetPhase::kTest);
    return true;
  } catch (const Stopped&) {
    return false;
  }
}

void Worker::Agree(int64_t step) {
  WorkerState& s = state();
  if (std::exchange(s.granted_step, step) == step) return;
  s.granted = s.exchange->Agree(
      step, {s.observer->WantsStop(), s.observer->WantsCheckpoint(), s.observer->WantsFinish()});
}

void Worker::RunOneBatch(int64_t step, Performance& performance) {
  WorkerState& s = state();
  s.position.step = step;
  Agree(step);
  if (ValidateNow(step) || TestNow(step)) s.runner->RequireFiniteLoss();
  if (ValidateNow(step)) Test(step, NetPhase::kValidation);
  if (TestNow(step)) Test(step, NetPhase::kTest);
  if (CheckpointNow(step)) Checkpoint(performance);
  TrainOneBatch(step, performance);
  // These wait anyway. Doing so first lets the observer time steps that are done, and not just
  // queued.
  if (DisplayNow(step) || step + 1 == s.steps.end) s.runner->RequireFiniteLoss();
  s.position.step = step + 1;
  s.position.samples += samples_per_step();
  s.observer->OnStep(s.position, performance.recent_loss());
  if (DisplayNow(step)) ReportTraining(step, performance);
  if (DisplayDebugInfo(step)) s.observer->OnDebugInfo(step);
}

Report Worker::Test(int64_t step, NetPhase phase) {
  WorkerState& s = state();
  const std::optional<Evaluator>& evaluator =
      phase == NetPhase::kValidation ? s.validation : s.test;
  if (!evaluator) Fail("the worker has no net for that evaluation");
  comm::WorkerGroup* const group = s.exchange->group();
  if (group != nullptr) ShareStatistics(*group, train_net());
  // Other groups stop only at the step that they have agreed on.
  const bool may_leave = train_net().setup().share.groups == 1 || StopNow(step);
  bool left_early = false;
  Performance performance(evaluator->net());
  int64_t batch = 0;
  GatherWindow* const window = train_net().setup().params->window();
  const bool gathers = window != nullptr;
  try {
    const auto consider_leaving = [&] {
      if (group != nullptr) group->RequireSound();
      const bool wish = s.observer->WantsStop() && may_leave;
      if ((s.pipeline || gathers) && group != nullptr ? AgreeToLeave(*group, batch++, wish) : wish)
        throw Stopped();
    };
    evaluator->Measure(step, performance, [&](NeuralNet& net, Performance& measured) {
      consider_leaving();
      TestOneBatch(step, net, measured);
    });
    while (gathers && batch < evaluator->Rounds()) {
      consider_leaving();
      AccompanyForward(evaluator->net());
    }
  } catch (const Stopped&) {
    left_early = true;
  }
  if (gathers) window->Wait();
  if (group != nullptr) left_early = MergeTotals(*group, evaluator->net(), performance, left_early);
  if (left_early) throw Stopped();
  if (s.has_parts() && phase == NetPhase::kValidation) {  // The observer may want the best model.
    for (Param* param : train_net().params()) Collect(*param, step);
    s.exchange->GatherParts(false);
  }
  Report report = evaluator->ReportOf(step, performance);
  s.observer->OnReport(report);
  return report;
}

void Worker::Checkpoint(const Performance& performance) {
  const WorkerState& s = state();
  s.runner->RequireFiniteLoss();
  s.exchange->Gather(s.position.step);
  if (s.has_parts() && group_id_ == 0) s.exchange->GatherParts(true);
  s.observer->OnCheckpoint({s.position.step, s.position.samples, performance.totals()});
  s.exchange->Release(s.position.step);
}

void Worker::ReportTraining(int64_t step, Performance& performance) {
  if (performance.totals().samples == 0) return;
  Report report{step, "train", performance.totals().samples, performance.metrics()};
  report.metrics.push_back({"lr", updater().learning_rate(state().position.step - 1)});
  performance.Reset();
  if (group_id_ + worker_id_ == 0 || train_net().setup().params->shards() != nullptr)
    state().norms->Measure(state().exchange->group());
  state().observer->OnReport(report);
}

bool Worker::DisplayNow(int64_t step) const {
  return Due(step, state().job.disp_freq(), state().job.disp_after());
}

bool Worker::DisplayDebugInfo(int64_t step) const {
  return state().job.debug() && DisplayNow(step);
}
bool Worker::ValidateNow(int64_t step) const {
  return state().validation && Due(step, state().job.validate_freq(), state().job.validate_after());
}

bool Worker::TestNow(int64_t step) const {
  return state().test && Due(step, state().job.test_freq(), state().job.test_after());
}

bool Worker::CheckpointNow(int64_t step) const {
  return Due(step, state().job.checkpoint_freq(), state().job.checkpoint_after()) ||
         (state().granted_step == step && state().granted.checkpoint);
}

bool Worker::StopNow(int64_t step) const { return step >= steps().end; }

void Worker::Put(Param& param, int64_t step) { state().exchange->Put(param.owner(), step); }
void Worker::Get(Param& param, int64_t step) { state().exchange->Get(param.owner(), step); }
void Worker::Update(Param& param, int64_t step) { state().exchange->Update(param.owner(), step); }
void Worker::Collect(Param& param, int64_t step) { state().exchange->Collect(param.owner(), step); }

void Worker::SendBlob(const Blob& blob) const {
  BlobChannelOf(*state().exchange).SendBlob(blob, comm::Mailbox::Lane::kUser);
}

void Worker::ReceiveBlobs(std::span<const Blob> blobs) const {
  for (const Blob& blob : blobs)
    BlobChannelOf(*state().exchange).ReceiveBlob(blob, comm::Mailbox::Lane::kUser);
}

NeuralNet& Worker::train_net() const { return *state().train_net; }
Updater& Worker::updater() const { return *state().updater; }
const StepRange& Worker::steps() const { return state().steps; }

int64_t Worker::samples_per_step() const { return SamplesPerStepOf(train_net()); }

void Worker::TrainStep(int64_t step, Performance& performance,
                       const std::function<void(bool)>& passes) {
  TrainStep(step, performance, {}, [&passes](NeuralNet& /*net*/, bool last) { passes(last); });
}

void Worker::TrainStep(int64_t step, Performance& performance,
                       const std::function<void(NeuralNet&)>& forward,
                       const std::function<void(NeuralNet&, bool)>& backward) {
  const BatchShare& share = train_net().setup().share;
  const int64_t first =
      state().position.samples + share.group * (samples_per_step() / share.groups);
  state().runner->Run({.step = step, .first_sample = first}, performance, {forward, backward});
}
// NOLINTEND(readability-make-member-function-const)

}  // namespace singa
