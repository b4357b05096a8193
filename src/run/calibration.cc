#include "run/calibration.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "config/queries.h"
#include "core/check.h"
#include "net/layer_state.h"

namespace singa {
namespace {

bool IsSoftmaxLoss(const LayerProto& layer) {
  const LayerKind& kind = BuiltinKindOf(layer);
  return kind.traits.role == LayerRole::kLoss && kind.probabilities == Probabilities::kSoftmax;
}

/// A prior draws it towards 1, so that a few dozen samples, which may all be right, move it little.
double FitTemperature(const ClassScores& scores) {
  constexpr double kPriorDeviation = 0.15;  // Of its logarithm.
  constexpr int kSteps = 24;
  const auto cost = [&](double log) {
    return scores.TotalLossAt(std::exp(log)) + log * log / (2 * kPriorDeviation * kPriorDeviation);
  };
  double low = -2;
  double high = 2;
  for (int step = 0; step < kSteps; ++step) {
    const double part = (high - low) / std::numbers::phi;
    if (cost(high - part) < cost(low + part)) {
      high = low + part;
    } else {
      low = high - part;
    }
  }
  return std::exp((low + high) / 2);
}

/// More is better, and a cut that misses a minimum is worse than any that meets it.
double MeritOf(const Ranking::Cut& cut, const Ranking::Cut& all, const CalibrationProto& conf) {
  const double recall = cut.hits / all.hits;
  const double precision = cut.hits / (cut.hits + cut.alarms);
  if (conf.has_min_recall())
    return recall >= conf.min_recall() ? recall / 2 - cut.alarms : -INFINITY;
  if (conf.has_min_precision()) return precision >= conf.min_precision() ? recall : precision - 1;
  if (conf.maximize() == CalibrationProto::kF1)
    return cut.hits / (cut.hits + cut.alarms + all.hits);
  return conf.maximize() == CalibrationProto::kAccuracy ? cut.hits - cut.alarms
                                                        : recall - cut.alarms / all.alarms;
}

}  // namespace

void RequireCalibration(const JobProto& job, const NeuralNet& validation_net) {
  if (!job.has_calibration()) return;
  const auto losses = std::ranges::count_if(WholeLayersOf(validation_net), [](const Layer* layer) {
    return layer->role() == LayerRole::kLoss;
  });
  const auto loss =
      std::ranges::find_if(WholeLayersOf(validation_net), IsSoftmaxLoss, &Layer::ToProto);
  RequireField(losses == 1 && std::ranges::count_if(job.neuralnet().layer(), IsSoftmaxLoss) == 1 &&
                   loss != WholeLayersOf(validation_net).end() &&
                   (*loss)->state().input(0).shape.rank() == 2,
               "calibration",
               "it needs a net whose only loss is a kSoftmaxLoss, with one class for each sample");
  const int64_t classes = (*loss)->state().input(0).shape[1];
  RequireField(
      job.calibration().threshold_case() == CalibrationProto::THRESHOLD_NOT_SET || classes == 2,
      "calibration", "a threshold is for two classes, and there are {}", classes);
  RequireField(
      job.calibration().threshold_case() == CalibrationProto::THRESHOLD_NOT_SET || !Refits(job),
      "refit",
      "a threshold only suits the model that it was chosen for, and a refit has no validation data "
      "to choose one on; remove refit or the threshold");
}

SoftmaxLossProto& CalibratedLossOf(JobProto& job) {
  return *std::ranges::find_if(*job.mutable_neuralnet()->mutable_layer(), IsSoftmaxLoss)
              ->mutable_softmaxloss_conf();
}

std::string Calibrate(const CalibrationProto& conf, const ClassScores& scores,
                      SoftmaxLossProto& loss) {
  const double temperature = FitTemperature(scores);
  loss.set_temperature(static_cast<float>(loss.temperature() * temperature));
  if (conf.threshold_case() == CalibrationProto::THRESHOLD_NOT_SET) return {};
  const Ranking ranking = scores.RankingOf(1);
  if (!ranking.has_both())
    return "no threshold is chosen, as the validation data has only one class";
  const std::vector<Ranking::Cut>& cuts = ranking.cuts();
  const auto best = std::ranges::max_element(
      cuts, {}, [&](const Ranking::Cut& cut) { return MeritOf(cut, cuts.back(), conf); });
  const double odds = best + 1 != cuts.end() ? (best->score + best[1].score) / 2 : best->score - 1;
  loss.set_threshold(1 / (1 + std::exp(-odds / temperature)));
  const double precision = best->hits / (best->hits + best->alarms);
  return fmt::format(
      "the model chooses its second class from a probability of {:.4g} on, which on the validation "
      "data has a precision of {:.3f} and a recall of {:.3f}{}",
      loss.threshold(), precision, best->hits / cuts.back().hits,
      precision < conf.min_precision() ? "; no threshold reaches the precision that was asked for"
                                       : "");
}

}  // namespace singa
