#include "run/refit.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <optional>
#include <set>

#include "config/job_origin.h"
#include "config/queries.h"
#include "core/check.h"
#include "io/checksum.h"
#include "io/durable.h"
#include "io/prototxt/prototxt.h"
#include "net/passes/passes.h"
#include "run/calibration.h"
#include "run/evaluate_saved.h"
#include "run/run_folder.h"
#include "singa/job.pb.h"
#include "weights/model_file.h"

namespace singa {
namespace {

/// Returns the job without validation, for about as many epochs as the best model had. If a target
/// drifts, the best may have hardly begun to learn, so it gets at least a fifth of the run's.
Job JobOfRefit(const Job& job, const io::Path& best, int64_t best_step, int64_t last_step) {
  JobProto proto = job.proto();
  // A resumed run need not have its first weights, or name them, so the best model stands for them.
  if (HasFirstWeights(proto) || (io::Exists(best) && IsFineTuned(io::ReadMetadata(best)))) {
    proto.clear_weights_conf();
    proto.clear_checkpoint_path();
    proto.add_checkpoint_path(std::filesystem::absolute(best).string());
  }
  double trained_share = 1;
  for (LayerProto& layer : *proto.mutable_neuralnet()->mutable_layer()) {
    if (!IsInput(layer) || layer.store_conf().validation_fraction() == 0) continue;
    trained_share = 1 - layer.store_conf().validation_fraction();
    layer.mutable_store_conf()->clear_validation_fraction();
    layer.mutable_store_conf()->clear_validation_split();
  }
  const int64_t steps = std::max(best_step - proto.step(), (last_step - proto.step()) / 5);
  proto.set_train_steps(proto.step() + std::llround(static_cast<double>(steps) / trained_share));
  if (proto.updater().learning_rate().cosine_conf().cycles() > 1)  // They only offer a choice.
    proto.mutable_updater()->mutable_learning_rate()->mutable_cosine_conf()->clear_cycles();
  proto.set_warmup_steps(std::min(proto.warmup_steps(), proto.train_steps() / 2));
  proto.clear_refit();
  proto.clear_calibration();
  proto.clear_average_after();
  proto.clear_early_stop_patience();
  proto.clear_best_metric();
  proto.clear_best_mode();
  proto.clear_validate_steps();
  proto.clear_validate_freq();
  proto.clear_validate_after();
  Job made = Job::FromString(io::PrintPrototxt(proto), {}, "the refit of " + job.origin().source);
  for (const auto& [index, data] : job.feeds()) {
    const LayerProto& input = proto.neuralnet().layer(index);
    made = made.WithData(input.name() + (InPhase(input, kTrain) ? "@train" : "@test"), data);
  }
  return made;
}

/// Makes `trained` the run's model, with the temperature that validation has fitted.
void Publish(const io::Path& trained, const JobProto& job, int64_t last_step,
             const RunFolder& folder) {
  io::TensorFile model = io::ReadTensors(trained);
  if (job.has_calibration()) {
    JobProto best = JobOf(io::ReadMetadata(folder.best_model()), folder.best_model());
    JobProto stored = JobOf(model, trained);
    CalibratedLossOf(stored) = CalibratedLossOf(best);
    SetJob(stored, model);
  }
  MarkAsRefit(last_step, model);
  io::WriteDurably(folder.model(), io::StreamTensors(model));
  folder.RemoveRefits();
  folder.RemoveReplacedRuns();
}

/// Follows the finished run `validated`.
RunResult Refit(const Job& job, const RunOptions& options, const DeviceOptions& device,
                RunResult validated, const TrainOnce& train) {
  if (!validated.validation)
    Fail<Error>("{}: the run has no best model to refit", options.folder.string());
  const int64_t best_step = validated.validation->step;
  const Job whole = JobOfRefit(job, options.folder / kBestModelFileName, best_step, validated.step);
  std::optional<RunFolder> folder;
  RunOptions own = options;
  own.existing = ExistingRun::kResume;
  own.folder = RefitFolderIn(options.folder, io::Checksum().Add(whole.ToString()).ToString());
  if (validated.leader) {
    folder.emplace(options.folder, ExistingRun::kOverwrite);
    options.on_notice(
        fmt::format("validation was best at step {}, and the model is now refit on all the samples",
                    best_step));
  }
  if (options.on_start) {
    own.on_start = [&](RunStart start) {
      start.folder = options.folder;
      options.on_start(start);
    };
  }
  RunResult refit = train(whole, device, own);
  if (!folder) return refit;
  if (!refit.finished) {
    if (refit.checkpoint.empty()) refit.checkpoint = validated.checkpoint;  // It had not begun.
    return refit;
  }

  Publish(refit.model, job.proto(), validated.step, *folder);
  validated.model = folder->model();
  validated.refitted = true;
  validated.restarts += refit.restarts;
  validated.test = refit.test;
  // Only the run itself can read data that a program has fed it.
  if (refit.test && job.proto().has_calibration() && job.feeds().empty())
    validated.test = TestModelOfRun(validated.model, device);
  return validated;
}

}  // namespace

RunResult TrainAndRefit(const Job& job, DeviceOptions device, RunOptions options,
                        const TrainOnce& train) {
  std::mutex mutex;
  std::set<std::string> said;
  bool refitting = false;  // It opens the same device and data again, with the same notices.
  for (NoticeCallback* callback : {&device.on_notice, &options.on_notice}) {
    if (!*callback) continue;
    *callback = [&, say = *callback](const std::string& notice) {
      std::unique_lock lock(mutex);
      const bool repeated = !said.insert(notice).second && refitting;
      lock.unlock();
      if (!repeated) say(notice);
    };
  }
  RunResult validated = train(job, device, options);
  refitting = validated.finished;
  return refitting ? Refit(job, options, device, std::move(validated), train) : validated;
}

}  // namespace singa
