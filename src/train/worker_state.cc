#include "train/worker_state.h"

#include "train/run_length.h"

namespace singa {

void WorkerState::SetExchange(std::unique_ptr<ParamExchange> other) {
  runner.reset();
  exchange = std::move(other);
  using Replay = StepRunner::Replay;
  const Replay asked = job.optimize().replay() ? Replay::kAlways : Replay::kNever;
  const Replay replay = job.optimize().has_replay() ? asked : Replay::kWhereSafe;
  // What a window has to gather depends on what came before the step.
  runner = std::make_unique<StepRunner>(
      *train_net, *exchange, pipeline.get(),
      train_net->setup().params->window() != nullptr ? Replay::kNever : replay,
      [this](const std::string& notice) { observer->OnNotice(notice); });
}

void WorkerState::Restore(const RunPosition& saved) {
  position = saved;
  steps.end = EndOf(job, *train_net, saved);
  updater->parts().Reschedule(steps);
}

}  // namespace singa
