#include "singa/job/driver.h"

#include <algorithm>

#include "cluster/supervisor.h"
#include "cluster/tasks.h"
#include "comm/failure.h"
#include "compat/old_checkpoint.h"
#include "config/job_origin.h"
#include "config/open_device.h"
#include "config/queries.h"
#include "core/check.h"
#include "data/observer.h"
#include "io/log.h"
#include "io/prototxt/prototxt.h"
#include "net/layer_state.h"
#include "run/recorder.h"
#include "run/refit.h"
#include "run/resume.h"
#include "run/try_passes.h"
#include "train/evaluator.h"
#include "train/metrics_log.h"
#include "train/worker_state.h"
#include "weights/data_digest.h"
#include "weights/image_depth.h"
#include "weights/model_file.h"
#include "weights/trained_samples.h"

namespace singa {
namespace {

/// What the process with the first worker does besides training.
class RunCoordinator {
 public:
  /// Takes the folder, and brings the worker to where the run begins. All that can be refused
  /// comes before the first change to the folder's run.
  RunCoordinator(const Job& job, const RunOptions& options, Training& training)
      : job_(job),
        options_(options),
        training_(training),
        model_(StartModel()),
        folder_(options.folder, options.existing) {
    if (options.existing == ExistingRun::kOverwrite && folder_.had_run()) TryUserLayers();
    std::optional<Checkpoint> checkpoint;
    if (options.existing == ExistingRun::kResume) {
      checkpoint = folder_.checkpoints().LoadNewest([&](const std::string& damage) {
        options.on_notice(damage + "; trying the checkpoint before it");
      });
    }
    if (!checkpoint) {
      if (options.existing != ExistingRun::kResume || !ResumeOld()) LoadFirstWeights();
      if (HasFirstWeights(job.proto())) MarkAsFineTuned(model_);
      TrainedSamples trained = TrainedSamples::BeforeRunOf(job);
      for (const auto& net : {training.validation_net, training.test_net}) {
        if (net) trained.RequireNoneHeldOut(job, *net);
      }
      StoreSamples(std::move(trained));
      return;
    }
    Resume(*checkpoint, folder_.checkpoints().PathOf(checkpoint->position.step), model_, training,
           options.on_notice);
    resumed_ = true;
    if (IsFineTuned(checkpoint->model)) MarkAsFineTuned(model_);
    StoreSamples(TrainedSamples(checkpoint->model));
    const JobProto saved = JobOf(checkpoint->model, "the checkpoint");
    if (JobProto stored = JobOf(model_, "the model"); KeepOrigin(saved, stored)) {
      SetJob(stored, model_);
      StoreValidationDigest(model_);
    }
    KeepOrigin(saved, resolved_);
    values_ = std::move(checkpoint->model);
    updater_ = std::move(checkpoint->updater);
    if (!job.proto().checkpoint_path().empty()) {
      options.on_notice("the run is resuming, so its first weights are not loaded");
    }
  }

  /// What StartingPoint::Of needs.
  io::TensorFile TakeValues() { return std::exchange(values_, {}); }
  io::TensorFile TakeUpdater() { return std::exchange(updater_, {}); }

  /// Makes the folder this run's. False if it was stopped before it could replace another.
  bool Begin(const Topology& topology, const std::function<void()>& on_claim) {
    if (options_.existing == ExistingRun::kOverwrite) {
      // Whoever stops a run this early may just have noticed that it is the wrong folder.
      if (options_.stop != nullptr && *options_.stop) return false;
      folder_.ReplaceRun();
    }
    if (options_.existing == ExistingRun::kMoveAside) {
      if (const auto aside = folder_.MoveRunAside())
        options_.on_notice("the folder's earlier run is now in " + aside->string());
    }
    if (!resumed_ || !Refits(job_.proto())) folder_.RemoveRefits();
    if (on_claim) on_claim();
    io::WriteDurably(folder_.job(), io::PrintPrototxt(resolved_));
    const Worker& worker = training_.worker;
    recorder_ = std::make_unique<Recorder>(resolved_, options_, folder_, worker, std::move(model_),
                                           resumed_);
    // A supervisor's restart must not read the first weights again, as their file may have changed,
    // nor take up a run of SINGA 0.3's.
    if (on_claim && (HasFirstWeights(job_.proto()) || !FindOld().files.empty()))
      recorder_->SaveFirst();
    if (options_.on_start) {
      options_.on_start({job_.proto().name(), training_.device->name(),
                         training_.device->description(), folder_.path(),
                         training_.CountTrainable(), worker.state().position.step,
                         worker.steps().end, worker.samples_per_step(),
                         training_.train_net->num_samples(), resumed_, topology.ToString()});
    }
    return true;
  }

  /// For a run that fails or is stopped.
  void SayWhereOldRunIs() const {
    if (const std::vector<io::Path> runs = ReplacedRunsIn(folder_.path()); !runs.empty())
      options_.on_notice(fmt::format(
          "the folder's earlier run stays in {} until a new one finishes", runs.back().string()));
  }

  /// After Begin.
  Recorder* recorder() const { return recorder_.get(); }

 private:
  io::TensorFile StartModel() const {
    RequireLength(job_, training_.worker);
    std::ranges::for_each(training_.notices, options_.on_notice);
    io::TensorFile model =
        Locating(job_, [&] { return StartModelFile(job_.proto(), *training_.train_net); });
    for (const auto& net : {training_.train_net, training_.validation_net, training_.test_net}) {
      if (net) StoreDataDigest(*net, model);
    }
    StoreValidationDigest(model);
    StoreImageDepth(*training_.train_net, model);
    return model;
  }

  /// The model has been trained on those, and on this run's.
  void StoreSamples(TrainedSamples earlier) {
    earlier.Add(*training_.train_net);
    earlier.StoreIn(model_);
  }

  void TryUserLayers() const {
    if (HasOpaqueLayers(*training_.train_net) && !TryPassesAlone(job_, *training_.train_net))
      options_.on_notice("there is no room to try the job's layers before the old run is replaced");
  }

  OldCheckpoint FindOld() const { return FindOldCheckpoint(folder_.path() / "checkpoint"); }

  /// Goes on from a checkpoint that SINGA 0.3 has left in the folder, if there is one.
  bool ResumeOld() {
    const OldCheckpoint old = FindOld();
    if (old.files.empty()) return false;
    Worker& worker = training_.worker;
    Require(old.step <= worker.steps().end,
            "{}: the run is past step {}, where the job ends; raise train_steps",
            old.files.front().string(), worker.steps().end);
    values_ = LoadWeightFiles(old.files, *training_.train_net, options_.on_notice);
    worker.state().Restore({.step = old.step, .samples = old.step * worker.samples_per_step()});
    options_.on_notice(old.files.front().string() +
                       " has no updater's state, so that starts afresh");
    return true;
  }

  void LoadFirstWeights() {
    for (const io::Path& weights : FirstWeightFiles(job_)) {
      Require(options_.existing == ExistingRun::kMoveAside || !folder_.Owns(weights),
              "{}: these weights belong to the run that would be replaced, and a failure would "
              "lose them; copy them first, or use another --out",
              weights.string());
    }
    values_ = singa::LoadFirstWeights(job_, *training_.train_net, options_.on_notice);
  }

  const Job& job_;
  JobProto resolved_ = job_.proto();  // As the run folder has it.
  const RunOptions& options_;
  Training& training_;
  io::TensorFile model_, values_, updater_;
  const RunFolder folder_;
  bool resumed_ = false;
  std::unique_ptr<Recorder> recorder_;
};

void OpenLogOf(int rank, const io::Path& folder) {
  try {
    io::OpenLog(folder, fmt::format("rank{}", rank));
  } catch (const Error&) {
    if (rank == 0) throw;  // The others need not have the run folder.
  }
}

RunResult TrainInProcess(const ProcessConfig& config, const RunOptions& options,
                         const std::function<void()>& on_claim) {
  const bool leads = config.launch.process == 0;
  if (leads) std::ranges::for_each(config.job.notices(), options.on_notice);
  ProcessConfig own = config;
  own.stop = options.stop;
  if (options.existing == ExistingRun::kResume) own.checkpoints = options.folder / "checkpoint";
  ProcessRuntime runtime(own, options.folder, true, options.on_notice);
  std::unique_ptr<RunCoordinator> coordinator;
  runtime.AtLeader([&](Training& training) {
    coordinator = std::make_unique<RunCoordinator>(config.job, options, training);
    return "";
  });
  runtime.Align(leads ? coordinator->TakeValues() : io::TensorFile(),
                leads ? coordinator->TakeUpdater() : io::TensorFile());
  const bool begun = !runtime
                          .AtLeader([&](Training&) {
                            return coordinator->Begin(runtime.topology(), on_claim) ? "begun" : "";
                          })
                          .empty();

  bool finished = false;
  try {
    if (begun) {
      OpenLogOf(config.launch.process, options.folder);
      runtime.Run(leads ? coordinator->recorder() : nullptr, options.stop, [&](Training& training) {
        BlamingLayers(config.job, [&] {
          const bool done = training.worker.Run();
          if (&training == runtime.leader()) finished = done;
        });
      });
    }
  } catch (const Error&) {
    if (leads) coordinator->SayWhereOldRunIs();
    throw;
  }
  if (leads && !finished) coordinator->SayWhereOldRunIs();
  RunResult result;
  const std::string outcome = runtime.Part([&](Training& training) {
    result = begun ? coordinator->recorder()->Finish(finished)
                   : RunResult{.step = training.worker.state().position.step};
    return fmt::format("{}{} {}", finished ? '+' : '-', result.step,
                       result.validation ? result.validation->ToJson() : "");
  });
  if (leads) return result;
  return {.finished = outcome.front() == '+',
          .step = std::stoll(outcome.substr(1)),
          .validation = ParseReport(outcome.substr(outcome.find(' ') + 1)),
          .leader = false};
}

}  // namespace

RunResult TrainHere(const ProcessConfig& config, const RunOptions& options,
                    const std::function<void()>& on_claim) {
  const io::ScopedRunLog run_log;
  RunOptions logging = options;
  logging.on_notice = [&options](const std::string& notice) {
    io::Log(io::Severity::kWarning, notice);
    options.on_notice(notice);
  };
  try {
    return TrainInProcess(config, logging, on_claim);
  } catch (const Error& error) {
    io::Log(io::Severity::kError, error.what());
    const comm::Failure failure = comm::Failure::Of(std::current_exception());
    const std::string log = io::PointerToLog(config.launch.process);
    if (config.launch.processes == 1 || log.empty() ||
        failure.kind == comm::Failure::Kind::kRelayed)
      throw;
    const std::string message =
        fmt::format("{}\nthat is the error of rank {} on {}{}", failure.message,
                    config.launch.process, comm::HostName(), log);
    if (failure.kind == comm::Failure::Kind::kInput) throw InputError(message);
    if (failure.kind == comm::Failure::Kind::kPeer) throw PeerError(message);
    throw Error(message);
  }
}

RunResult Driver::Train(const RunOptions& options) const {
  const auto train = [&](const Job& job, const DeviceOptions& device, const RunOptions& own) {
    const ProcessConfig config = ProcessConfig::From(job, device, cluster_);
    const std::optional<Topology> topology = config.ToSupervise();
    try {
      return topology ? SuperviseTraining(config, *topology, own) : TrainHere(config, own);
    } catch (const Error& error) {
      // It may have happened in another process, which passes on only the message.
      if (std::string_view(error.what()).find(data::ScopedStop::kStoppedEarly) == std::string::npos)
        throw;
      return RunResult();
    }
  };
  RunOptions chosen = options;
  chosen.folder = RunFolderOf(job_.proto(), options.folder);
  if (!chosen.on_notice) chosen.on_notice = [](const std::string&) {};
  return Refits(job_.proto()) ? TrainAndRefit(job_, device_, chosen, train)
                              : train(job_, device_, chosen);
}

Report Driver::Test(const NoticeCallback& on_notice) const {
  const NoticeCallback say = on_notice ? on_notice : [](const std::string&) {};
  const JobProto& job = job_.proto();
  for (const std::string& notice : job_.notices()) {
    // Here test_steps has an effect, even where it would have none in training.
    if (!job.has_test_steps() || !notice.starts_with(job_.Locate("test_steps") + ": test_steps"))
      say(notice);
  }
  Require(!job.has_test_steps() || job.test_steps() > 0,
          "{}: test_steps is 0, so there is nothing to test", job_.Locate("test_steps"));
  NetSetup options = NetSetupOf(job, NetPhase::kTest);
  options.write_outputs = true;
  options.on_notice = say;
  options.data = CatalogOf(job_);
  const Evaluator evaluator = Locating(job_, [&] {
    options.device = OpenDevice(job, device_);
    return EvaluatorOf(job, NetPhase::kTest, BuildNet(job, options));
  });
  Require(evaluator.net().params().empty() || HasFirstWeights(job),
          "{}: the job has no checkpoint_path, so there are no weights to test", job_.Locate(""));
  LoadFirstWeights(job_, evaluator.net(), say);
  Report report;
  BlamingLayers(job_, [&] { report = evaluator.Run(job.step()); });
  return report;
}

}  // namespace singa
