#include "job/best_model.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "io/durable.h"
#include "singa/core/error.h"

namespace singa {
namespace {

constexpr const char* kReportKey = "singa.validation";

}  // namespace

BestModel::BestModel(io::Path path) : path_(std::move(path)) {
  try {
    const auto report =
        nlohmann::json::parse(io::ReadTensors(path_).metadata[kReportKey], nullptr, false);
    if (!report.is_object()) return;
    for (const char* key : {"samples", "step"}) {
      if (report.contains(key) && !report[key].is_number_integer()) return;
    }
    for (const char* key : {"accuracy", "loss"}) {
      if (report.contains(key) && !report[key].is_number()) return;
    }
    score_ = {report.contains("perplexity") ? 0 : report.value("accuracy", 0.0),
              -report.value("loss", 0.0)};
    samples_ = report.value("samples", int64_t{0});
    step_ = report.value("step", int64_t{0});
  } catch (const InputError&) {
    score_.reset();  // Missing or damaged, so any model is better.
  }
}

void BestModel::Offer(const Report& validation, const std::function<io::TensorFile()>& snapshot) {
  if (validation.samples != samples_) score_.reset();  // Scores on other data do not compare.
  // A language model is judged by its loss alone.
  const Score score{validation.Find("perplexity") ? 0 : validation.Find("accuracy").value_or(0),
                    -validation.Find("loss").value_or(0)};
  if (!std::isfinite(score.first + score.second) || (score_ && score <= *score_)) return;
  io::TensorFile file = snapshot();
  file.metadata[kReportKey] = validation.ToJson();
  io::WriteDurably(path_, io::StreamTensors(file));
  score_ = score;
  step_ = validation.step;
  samples_ = validation.samples;
}

}  // namespace singa
