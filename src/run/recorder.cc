#include "run/recorder.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include "config/queries.h"
#include "core/check.h"
#include "io/hub/name.h"
#include "io/log.h"
#include "net/input/input_layer.h"
#include "net/net_setup.h"
#include "net/param_store.h"
#include "net/passes/passes.h"
#include "predict/scores/scorer.h"
#include "run/calibration.h"
#include "run/evaluate_saved.h"
#include "run/resume.h"
#include "singa/job.pb.h"
#include "train/checkpoint_base.h"
#include "train/exchange/param_exchange.h"
#include "train/weights.h"
#include "train/worker_state.h"
#include "weights/model_file.h"

namespace singa {

namespace {

nlohmann::ordered_json MeanMagnitude(const Tensor& tensor) {
  if (!tensor.defined() || tensor.dtype() == DType::kInt64) return nullptr;
  double sum = 0;
  for (const float value : tensor.ToVector()) sum += std::fabs(value);
  return sum / static_cast<double>(tensor.size());
}

/// Keeps what never changes out of the checkpoint's model: the tokenizer, and the frozen parameters
/// if they are worth it. A resumed run takes from there which of those are bfloat16.
void SetBaseApart(const JobProto& job, const ParamStore& params, Checkpoint& checkpoint) {
  constexpr uint64_t kFewestBytes = uint64_t{1} << 20;
  io::TensorFile& model = checkpoint.model;
  std::vector<std::string> frozen;
  uint64_t bytes = 0;
  bool narrow = false;
  for (const Param* param : params.whole().params()) {
    if (param->trainable() || param->spec().statistic) continue;
    const io::StoredTensor& tensor = model.tensors.at(frozen.emplace_back(param->name()));
    bytes += tensor.bytes.size();
    narrow = narrow || tensor.dtype != "F32";
  }
  const bool tokenizes = model.tensors.contains(kTokenizerTensor);
  if (tokenizes) checkpoint.base.tensors[kTokenizerTensor] = model.tensors.at(kTokenizerTensor);
  const LayerProto* const block = FindPretrained(job.neuralnet());
  if (tokenizes && block != nullptr && io::IsHubName(block->pretrained_conf().base())) {
    LeaveToHub(block->pretrained_conf().base(), frozen, model);
  } else if (narrow || bytes >= kFewestBytes) {
    for (const std::string& name : frozen) checkpoint.base.tensors[name] = model.tensors.at(name);
  }
}

}  // namespace

Recorder::Recorder(const JobProto& job, const RunOptions& options, const RunFolder& folder,
                   const Worker& worker, io::TensorFile model, bool resumed)
    : job_(job),
      options_(options),
      folder_(folder),
      worker_(worker),
      model_(std::move(model)),
      metrics_(folder.metrics(), resumed ? worker.state().position.step : 0),
      events_(folder.path(), worker, resumed ? worker.state().position.step : 0),
      best_(folder.best_model(), job),
      average_(folder.average_model(), resumed),
      saved_step_(resumed ? worker.state().position.step : -1) {
  TakeUpBest();
}

void Recorder::TakeUpBest() {
  if (!io::Exists(folder_.best_model())) return;
  std::string reason = "the job no longer validates";
  try {
    if (worker_.state().validation) {
      best_.TakeUp(model_, [&] {
        // Without a checkpoint, nothing shows that it was not trained on the new validation data.
        Require(saved_step_ >= 0, "the run starts anew, with other validation data or layers");
        return EvaluateSavedModel(folder_.best_model(), job_, worker_.train_net(),
                                  NetPhase::kValidation, SavedModelUse::kComparison);
      });
      return;
    }
  } catch (const InputError& error) {
    reason = error.what();
  }
  OnNotice(fmt::format("the best model so far is now {}, as it cannot be compared: {}",
                       folder_.SetBestModelAside().string(), reason));
}

void Recorder::OnStep(const RunPosition& position, double loss) {
  if (step_start_) {
    trained_ += Clock::now() - *step_start_;
  } else {
    first_wait_ = WaitedForData();
  }
  if (io::IsLogged(io::Severity::kDetail))
    io::Log(io::Severity::kDetail,
            fmt::format("step {} is next; the recent loss is {}", position.step, loss));
  if (options_.on_step) options_.on_step({position.step, loss});
  step_start_ = Clock::now();
}

void Recorder::OnReport(const Report& report) {
  if (io::IsLogged(io::Severity::kInfo)) io::Log(io::Severity::kInfo, report.ToString());
  metrics_.Append(report);
  events_.Append(report, trained_);
  if (report.phase == "val") {
    // The last, after an early stop, must not undo its reason, or a resumed run would go on.
    if (!finishing_) best_.Offer(report, [&] { return Snapshot(report.step); });
    if (job_.has_average_after() && report.step >= job_.average_after() && !finishing_)
      average_.Add(Snapshot(report.step), report.step);
    result_.validation = report;
  } else if (report.phase == "test") {
    result_.test = report;
  }
  if (options_.on_report) options_.on_report(report);
  if (step_start_) step_start_ = Clock::now();
}

void Recorder::OnNotice(const std::string& notice) {
  if (options_.on_notice) options_.on_notice(notice);
}

void Recorder::OnDebugInfo(int64_t step) {
  for (const bool forward : {true, false}) {
    nlohmann::ordered_json layers = nlohmann::ordered_json::object();
    for (const Layer* layer : worker_.train_net().layers()) {
      nlohmann::ordered_json& entry = layers[layer->name()] = nlohmann::ordered_json::object();
      if (layer->num_outputs() > 0)
        entry["output"] = MeanMagnitude(forward ? layer->data() : layer->grad());
      for (const Param* param : layer->GetParams()) {
        entry["params"][param->name()] = MeanMagnitude(forward ? param->data() : param->grad());
      }
    }
    const io::Path file = folder_.debug_info(forward, step);
    io::MakeFolder(file.parent_path());
    io::WriteDurably(file,
                     layers.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  }
}

void Recorder::OnCheckpoint(const RunPosition& position) {
  worker_.train_net().setup().data->MarkOutputs();  // The last evaluations follow the last save.
  if (position.step == saved_step_) return;
  const Clock::time_point start = Clock::now();
  Checkpoint checkpoint{.position = position,
                        .model = Snapshot(position.step),
                        .permanent = keeps_all(),
                        .conditions = ConditionsOf(worker_.train_net())};
  const ParamStore& params = *worker_.train_net().setup().params;
  const io::TensorFile& gathered = worker_.state().exchange->gathered();
  NamedTensors carried = ValuesOf(params);
  std::erase_if(carried,
                [&](const auto& entry) { return checkpoint.model.tensors.contains(entry.first); });
  io::TensorFile state;
  StoreTensors(carried, state, gathered);
  RequireFiniteParams(state, params, position.step);
  checkpoint.model.tensors.merge(state.tensors);
  SetBaseApart(job_, params, checkpoint);
  checkpoint.shards = gathered.metadata;
  if (!checkpoint.shards.contains(CheckpointFolder::kUpdater))
    StoreTensors(StateOf(worker_.updater().parts(), params), checkpoint.updater, gathered);
  worker_.state().exchange->Save(checkpoint.updater);
  metrics_.Sync();
  folder_.checkpoints().Save(checkpoint);
  Prune(position.step);
  saved_step_ = position.step;
  saved_at_ = Clock::now();
  save_time_ = saved_at_ - start;
  io::Log(io::Severity::kInfo,
          fmt::format("saved {} in {:.3f} s", folder_.checkpoints().PathOf(position.step).string(),
                      save_time_.count()));
  if (step_start_) step_start_ = saved_at_;
}

bool Recorder::WantsCheckpoint() {
  if (save_first_ && saved_step_ < 0) return true;
  Seconds period(job_.checkpoint_seconds());
  if (!job_.has_checkpoint_seconds()) {
    if (job_.has_checkpoint_freq()) return false;
    period = std::max(period, 50 * save_time_);  // A large model spends at most 2% on saving.
  }
  return period.count() > 0 && Clock::now() - saved_at_ >= period;
}

/// It depends only on the step and on the best model's file, so a resumed run decides the same.
bool Recorder::WantsFinish() {
  const int64_t period = job_.validate_freq();
  const int64_t done = worker_.state().position.step - 1 - job_.validate_after();
  const std::optional<Report>& best = best_.validation();
  if (job_.early_stop_patience() == 0 || period == 0 || done < 0 || !best) return false;
  const int64_t last_validation = job_.validate_after() + done / period * period;
  finishing_ = finishing_ || (last_validation - best->step) / period >= job_.early_stop_patience();
  return finishing_;
}

Recorder::Seconds Recorder::WaitedForData() const {
  Seconds waited{};
  for (const Layer* layer : worker_.train_net().layers()) {
    if (const auto* input = dynamic_cast<const InputLayer*>(layer)) waited += input->waited();
  }
  return waited;
}

void Recorder::EvaluateBest() {
  const auto evaluate = [&](NetPhase phase) {
    return EvaluateSavedModel(folder_.best_model(), job_, worker_.train_net(), phase,
                              SavedModelUse::kResult);
  };
  const bool writes = std::ranges::any_of(job_.neuralnet().layer(), IsOutput);
  worker_.train_net().setup().data->RewindOutputs();
  if (writes) evaluate(NetPhase::kValidation);
  if (result_.test) result_.test = evaluate(NetPhase::kTest);
}

void Recorder::OfferAverage() {
  if (!job_.has_average_after() || !worker_.state().validation || average_.count() < 2) return;
  const Report report = EvaluateSavedModel(average_.path(), job_, worker_.train_net(),
                                           NetPhase::kValidation, SavedModelUse::kComparison);
  best_.Offer(report, [&] { return io::ReadTensors(average_.path()); });
  const bool best = best_.validation() && best_.validation()->ToJson() == report.ToJson();
  OnNotice(fmt::format("the average of {} models {}: {}", average_.count(),
                       best ? "is the best" : "is no better than the best one", report.ToString()));
}

/// It starts from the job's own loss, so a run that is finished again gets the same model.
void Recorder::CalibrateBest() {
  JobProto job = job_;
  const auto evaluate = [&](NetPhase phase, Scorer scorer) {
    return EvaluateSavedModel(folder_.best_model(), job, worker_.train_net(), phase,
                              SavedModelUse::kComparison, &scorer);
  };
  Scorer plain;
  EvaluateSavedModel(folder_.best_model(), job, worker_.train_net(), NetPhase::kValidation,
                     SavedModelUse::kComparison, &plain);
  if (plain.class_scores().size() == 0) return;
  const std::string notice =
      Calibrate(job.calibration(), plain.class_scores(), CalibratedLossOf(job));
  if (!notice.empty()) OnNotice(notice);
  io::TensorFile model = io::ReadTensors(folder_.best_model());
  JobProto stored = JobOf(model, folder_.best_model());
  CalibratedLossOf(stored) = CalibratedLossOf(job);
  SetJob(stored, model);
  io::WriteDurably(folder_.best_model(), io::StreamTensors(model));
  result_.model = folder_.best_model();
  result_.validation = evaluate(NetPhase::kValidation, Scorer());
  if (result_.test) result_.test = evaluate(NetPhase::kTest, Scorer());
}

RunResult Recorder::Finish(bool finished) {
  const int64_t step = worker_.state().position.step;
  metrics_.Sync();
  // A run that was killed between its last save and the pruning has had no save since.
  Prune(step);
  if (finished) {
    // The run is not over before its refit, which writes the model.
    if (!Refits(job_)) io::WriteDurably(folder_.model(), io::StreamTensors(Snapshot(step)));
    result_.model = folder_.model();
    OfferAverage();
    // A best of this very step may be from before the run went back to a checkpoint.
    const std::optional<Report>& best = best_.validation();
    if (best && (!result_.validation || best->ToJson() != result_.validation->ToJson())) {
      result_.model = folder_.best_model();
      result_.validation = best;
      EvaluateBest();
    }
    if (best && job_.has_calibration()) CalibrateBest();
    if (!Refits(job_)) folder_.RemoveReplacedRuns();
  } else {
    result_ = {};
  }
  result_.finished = finished;
  result_.stopped_early = finished && finishing_;
  if (trained_.count() > 0) result_.data_wait_share = (WaitedForData() - first_wait_) / trained_;
  result_.step = step;
  result_.checkpoint = folder_.checkpoints().PathOf(step);
  return result_;
}

io::TensorFile Recorder::Snapshot(int64_t step) const {
  return FinishModelFile(model_, worker_.train_net(), step, worker_.state().exchange->gathered());
}

bool Recorder::keeps_all() const {
  return job_.has_checkpoint_keep() ? job_.checkpoint_keep() == 0 : job_.checkpoint_freq() > 0;
}

/// Only a checkpoint_keep in so many words undoes an earlier job's wish to keep them all.
void Recorder::Prune(int64_t step) const {
  const size_t count = keeps_all() ? std::numeric_limits<size_t>::max() : job_.checkpoint_keep();
  folder_.checkpoints().Prune(step, count, !job_.has_checkpoint_keep());
}

}  // namespace singa
