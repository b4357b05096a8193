#include "run/best_model.h"

#include <cmath>

#include "core/check.h"
#include "core/text.h"
#include "io/checksum.h"
#include "io/durable.h"
#include "io/prototxt/prototxt.h"
#include "singa/job.pb.h"
#include "singa/train/performance.h"
#include "train/metrics_log.h"
#include "weights/data_digest.h"
#include "weights/model_file.h"

namespace singa {
namespace {

constexpr const char* kReportKey = "singa.validation";
constexpr const char* kDigestKey = "singa.validation_digest";

/// Nothing for a metric of a user's, unless the job says.
std::optional<JobProto::BestMode> ModeOf(const JobProto& job) {
  if (job.has_best_mode()) return job.best_mode();
  const std::string name = job.best_metric().substr(job.best_metric().rfind('.') + 1);
  if (name == "loss" || name == "perplexity") return JobProto::kMin;
  return name == "accuracy" ? std::optional(JobProto::kMax) : std::nullopt;
}

}  // namespace

void RequireBestMetric(const JobProto& job, NeuralNet& validation_net) {
  if (!job.has_best_metric()) return;
  std::vector<std::string> names;
  for (const Metric& metric : Performance(validation_net).metrics()) names.push_back(metric.name);
  RequireField(std::ranges::count(names, job.best_metric()) > 0, "best_metric",
               "validation reports no metric \"{}\"; {}", job.best_metric(),
               Suggest(job.best_metric(), names));
  RequireField(ModeOf(job).has_value(), "best_metric",
               "say whether more or less \"{}\" is better, with best_mode: kMax or kMin",
               job.best_metric());
}

void StoreValidationDigest(io::TensorFile& model) {
  const std::optional<uint64_t> data = DataDigestIn(model, NetPhase::kValidation);
  if (!data) return;
  const JobProto job = JobOf(model, "the model");
  model.metadata[kDigestKey] = io::Checksum()
                                   .Add(fmt::format("{} {}", *data, job.validate_steps()))
                                   .Add(io::PrintPrototxt(job.neuralnet()))
                                   .ToString();
}

void BestModel::TakeUp(const io::TensorFile& model, const std::function<Report()>& rescore) {
  std::map<std::string, std::string> metadata;
  try {
    metadata = io::ReadTensors(path_).metadata;
  } catch (const InputError&) {
    return;  // Missing or damaged, so any model is better.
  }
  const auto digest = model.metadata.find(kDigestKey);
  if (digest != model.metadata.end() && digest->second == metadata[kDigestKey])
    validation_ = ParseReport(metadata[kReportKey]);
  if (!validation_ || !ScoreOf(*validation_)) validation_ = rescore();
}

std::optional<std::pair<double, double>> BestModel::ScoreOf(const Report& validation) const {
  const double loss = validation.Find("loss").value_or(0);
  // By default, a language model is judged by its loss alone.
  double metric = validation.Find("perplexity") ? 0 : validation.Find("accuracy").value_or(0);
  if (job_.has_best_metric()) {
    metric = validation.Find(job_.best_metric()).value_or(NAN);
    if (ModeOf(job_) == JobProto::kMin) metric = -metric;
  }
  return std::isfinite(metric + loss) ? std::optional(std::pair(metric, -loss)) : std::nullopt;
}

void BestModel::Offer(const Report& validation, const std::function<io::TensorFile()>& snapshot) {
  const auto score = ScoreOf(validation);
  if (!score || (validation_ && score <= ScoreOf(*validation_))) return;
  io::TensorFile file = snapshot();
  file.metadata[kReportKey] = validation.ToJson();
  io::WriteDurably(path_, io::StreamTensors(file));
  validation_ = validation;
}

}  // namespace singa
