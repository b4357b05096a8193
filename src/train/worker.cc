#include "singa/train/worker.h"

#include <cmath>
#include <optional>

#include "core/check.h"
#include "singa/job.pb.h"
#include "train/evaluator.h"
#include "train/step_runner.h"

namespace singa {
namespace {

/// Leaves an evaluation when the observer wants to stop.
struct Stopped : std::exception {};

bool Due(int64_t step, int64_t period, int64_t after) {
  return period > 0 && step >= after && (step - after) % period == 0;
}

int64_t CountSteps(const JobProto& job, int64_t samples, int64_t samples_per_step) {
  if (!job.has_train_epochs()) return job.train_steps();
  // Rounded first, so that 0.07 epochs of 100 samples are 7 and not a little more.
  const double wanted = std::round(job.train_epochs() * static_cast<double>(samples));
  RequireField(wanted < 1e18, "train_epochs", "{} epochs are too many", job.train_epochs());
  return (static_cast<int64_t>(wanted) + samples_per_step - 1) / samples_per_step;
}

Evaluator MakeEvaluator(std::shared_ptr<NeuralNet> net, bool capped, int64_t max_batches) {
  return WithinField("neuralnet", "", [&] {
    return Evaluator(std::move(net), capped ? std::optional(max_batches) : std::nullopt);
  });
}

}  // namespace

struct Worker::State {
  JobProto job;
  std::shared_ptr<NeuralNet> train_net;
  StepRange steps;
  RunPosition position;
  std::unique_ptr<Updater> updater;
  std::unique_ptr<ParamExchange> exchange;
  std::unique_ptr<StepRunner> runner;
  std::optional<Evaluator> validation, test;
  WorkerObserver nobody;
  WorkerObserver* observer = &nobody;
};

Worker::Worker(int group_id, int worker_id) : group_id_(group_id), worker_id_(worker_id) {}
Worker::~Worker() = default;

Worker::State& Worker::state() const {
  Require(state_ != nullptr, "the worker has not been set up");
  return *state_;
}

void Worker::Setup(const JobProto& job, std::shared_ptr<NeuralNet> train_net) {
  RequireField(train_net->num_samples() > 0, "neuralnet", "the training net has no input layer");
  RequireField(train_net->options().micro_batches == job.updater().accumulate(),
               "updater.accumulate", "the job accumulates {} batches, but its net was built for {}",
               job.updater().accumulate(), train_net->options().micro_batches);
  state_ = std::make_unique<State>();
  State& s = *state_;
  s.job = job;
  s.train_net = std::move(train_net);
  s.steps = {job.step(), CountSteps(job, s.train_net->num_samples(), samples_per_step()),
             job.warmup_steps()};
  s.position = {.step = job.step(), .samples = job.step() * samples_per_step()};
  s.updater = WithinField("updater", "", [&] {
    return std::make_unique<Updater>(job.updater(), *s.train_net, s.steps);
  });
  s.exchange = std::make_unique<LocalExchange>(s.updater->parts());
  s.runner = std::make_unique<StepRunner>(
      *s.train_net, *s.exchange, job.optimize().replay(),
      [&s](const std::string& notice) { s.observer->OnNotice(notice); });
}

void Worker::set_test_net(std::shared_ptr<NeuralNet> net) {
  const JobProto& job = state().job;
  state().test = MakeEvaluator(std::move(net), job.has_test_steps(), job.test_steps());
}

void Worker::set_validation_net(std::shared_ptr<NeuralNet> net) {
  const JobProto& job = state().job;
  state().validation =
      MakeEvaluator(std::move(net), job.has_validate_steps(), job.validate_steps());
}

void Worker::set_observer(WorkerObserver* observer) {
  state().observer = observer != nullptr ? observer : &state().nobody;
}

void Worker::Restore(const RunPosition& position) { state().position = position; }

bool Worker::Run() {
  State& s = state();
  Performance performance(train_net());
  performance.Restore(s.position.unreported);
  for (Param* param : train_net().params()) Put(*param, s.position.step);
  for (Param* param : train_net().params()) Get(*param, s.position.step);
  try {
    while (!StopNow(s.position.step)) {
      if (s.observer->WantsStop()) throw Stopped();
      RunOneBatch(s.position.step, performance);
    }
    // As at any step, a run that resumes here repeats all the reports that carry its number.
    Checkpoint(performance);
    if (s.job.disp_freq() > 0) ReportTraining(s.position.step, performance);
    if (s.validation) Test(s.position.step, NetPhase::kValidation);
    if (s.test) Test(s.position.step, NetPhase::kTest);
    return true;
  } catch (const Stopped&) {
    Checkpoint(performance);
    return false;
  }
}

void Worker::RunOneBatch(int64_t step, Performance& performance) {
  State& s = state();
  s.position.step = step;
  if (ValidateNow(step) || TestNow(step)) RequireFiniteLoss();
  if (ValidateNow(step)) Test(step, NetPhase::kValidation);
  if (TestNow(step)) Test(step, NetPhase::kTest);
  if (CheckpointNow(step)) Checkpoint(performance);
  TrainOneBatch(step, performance);
  // These wait anyway. Doing so first lets the observer time steps that are done, and not just
  // queued.
  if (DisplayNow(step) || step + 1 == s.steps.end) RequireFiniteLoss();
  s.position.step = step + 1;
  s.position.samples += samples_per_step();
  s.observer->OnStep(s.position, performance.recent_loss());
  if (DisplayNow(step)) ReportTraining(step, performance);
}

Report Worker::Test(int64_t step, NetPhase phase) {
  State& s = state();
  const std::optional<Evaluator>& evaluator =
      phase == NetPhase::kValidation ? s.validation : s.test;
  if (!evaluator) Fail("the worker has no net for that evaluation");
  Report report = evaluator->Run(step, [&](NeuralNet& net, Performance& performance) {
    if (s.observer->WantsStop()) throw Stopped();
    TestOneBatch(step, net, performance);
  });
  s.observer->OnReport(report);
  return report;
}

void Worker::Checkpoint(const Performance& performance) {
  const State& s = state();
  RequireFiniteLoss();
  for (Param* param : train_net().params()) Collect(*param, s.position.step);
  s.observer->OnCheckpoint({s.position.step, s.position.samples, performance.totals()});
}

void Worker::ReportTraining(int64_t step, Performance& performance) {
  if (performance.totals().samples == 0) return;
  Report report{step, "train", performance.totals().samples, performance.metrics()};
  report.metrics.push_back({"lr", updater().learning_rate(position().step - 1)});
  performance.Reset();
  state().observer->OnReport(report);
}

bool Worker::DisplayNow(int64_t step) const {
  return Due(step, state().job.disp_freq(), state().job.disp_after());
}

bool Worker::ValidateNow(int64_t step) const {
  return state().validation && Due(step, state().job.validate_freq(), state().job.validate_after());
}

bool Worker::TestNow(int64_t step) const {
  return state().test && Due(step, state().job.test_freq(), state().job.test_after());
}

bool Worker::CheckpointNow(int64_t step) const {
  return Due(step, state().job.checkpoint_freq(), state().job.checkpoint_after()) ||
         state().observer->WantsCheckpoint();
}

bool Worker::StopNow(int64_t step) const { return step >= steps().end; }

void Worker::Put(Param& param, int64_t step) { state().exchange->Put(param.owner(), step); }
void Worker::Get(Param& param, int64_t step) { state().exchange->Get(param.owner(), step); }
void Worker::Update(Param& param, int64_t step) { state().exchange->Update(param.owner(), step); }
void Worker::Collect(Param& param, int64_t step) { state().exchange->Collect(param.owner(), step); }

NeuralNet& Worker::train_net() const { return *state().train_net; }
Updater& Worker::updater() const { return *state().updater; }
const StepRange& Worker::steps() const { return state().steps; }
const RunPosition& Worker::position() const { return state().position; }
bool Worker::replaying() const { return state().runner->replaying(); }

int64_t Worker::samples_per_step() const {
  return train_net().batch_size() * train_net().options().micro_batches;
}

void Worker::TrainStep(int64_t step, Performance& performance,
                       const std::function<void(bool)>& passes) {
  state().runner->Run({.step = step, .first_sample = position().samples}, performance, passes);
}

void Worker::RequireFiniteLoss() const { state().runner->RequireFiniteLoss(); }

}  // namespace singa
