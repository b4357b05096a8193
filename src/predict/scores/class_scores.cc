#include "predict/scores/class_scores.h"

#include <algorithm>
#include <cmath>

namespace singa {
namespace {

double LogSumExp(std::span<const float> scores, double temperature = 1) {
  const double most = std::ranges::max(scores);
  double sum = 0;
  for (const float score : scores) sum += std::exp((score - most) / temperature);
  return most / temperature + std::log(sum);
}

}  // namespace

Ranking::Ranking(std::vector<Sample> samples) {
  if (std::ranges::any_of(samples, [](const Sample& sample) { return std::isnan(sample.score); }))
    return;
  std::ranges::sort(samples, std::greater(), &Sample::score);
  for (const Sample& sample : samples) {
    if (cuts_.empty() || sample.score != cuts_.back().score)
      cuts_.push_back(cuts_.empty() ? Cut() : cuts_.back());
    cuts_.back().score = sample.score;
    ++(sample.positive ? cuts_.back().hits : cuts_.back().alarms);
  }
}

double Ranking::Auc() const {
  double area = 0;
  for (Cut before; const Cut& cut : cuts_) {
    area += (cut.alarms - before.alarms) * (cut.hits + before.hits) / 2;
    before = cut;
  }
  return area / (cuts_.back().hits * cuts_.back().alarms);
}

double Ranking::AveragePrecision() const {
  double sum = 0;
  for (double found = 0; const Cut& cut : cuts_) {
    sum += (cut.hits - found) * cut.hits / (cut.hits + cut.alarms);
    found = cut.hits;
  }
  return sum / cuts_.back().hits;
}

std::vector<CurvePoint> Ranking::RocCurve() const {
  constexpr double kLeastDistance = 0.005;
  std::vector<CurvePoint> points = {{0, 0}};
  for (const Cut& cut : cuts_) {
    const CurvePoint point{cut.alarms / cuts_.back().alarms, cut.hits / cuts_.back().hits};
    if (point.x + point.y >= points.back().x + points.back().y + kLeastDistance ||
        &cut == &cuts_.back())
      points.push_back(point);
  }
  return points;
}

void ClassScores::Add(std::span<const float> scores, int64_t label) {
  const double total = LogSumExp(scores);
  classes_ = scores.size();
  ++added_;
  loss_ += total - scores[label];
  if (scores_.size() + classes_ > kMostRankedScores) return;
  scores_.insert(scores_.end(), scores.begin(), scores.end());
  totals_.push_back(static_cast<float>(total));
  labels_.push_back(static_cast<int32_t>(label));
}

double ClassScores::TotalLossAt(double temperature) const {
  double loss = 0;
  for (size_t i = 0; i < size(); ++i)
    loss += LogSumExp(ScoresOf(i), temperature) - ScoresOf(i)[labels_[i]] / temperature;
  return loss;
}

Ranking ClassScores::RankingOf(int64_t positive) const {
  std::vector<Ranking::Sample> samples(size());
  std::vector<float> others;
  for (size_t i = 0; i < size(); ++i) {
    const std::span<const float> scores = ScoresOf(i);
    const double share = std::exp(scores[positive] - totals_[i]);
    double rest = totals_[i] + std::log1p(-share);
    if (share > 0.5 || classes_ == 2) {  // The difference would lose its digits.
      others.assign(scores.begin(), scores.end());
      others[positive] = -INFINITY;
      rest = LogSumExp(others);
    }
    samples[i] = {static_cast<float>(scores[positive] - rest), labels_[i] == positive};
  }
  return Ranking(std::move(samples));
}

std::vector<CurvePoint> ClassScores::CalibrationCurve() const {
  constexpr size_t kMostParts = 10;
  constexpr size_t kFewestInAPart = 10;
  std::vector<CurvePoint> samples;
  for (size_t i = 0; i < size(); ++i) {
    const std::span<const float> scores = ScoresOf(i);
    const int64_t judged = classes_ == 2 ? 1 : std::ranges::max_element(scores) - scores.begin();
    const double probability = std::exp(scores[judged] - totals_[i]);
    if (!std::isnan(probability))
      samples.push_back({probability, judged == labels_[i] ? 1.0 : 0.0});
  }
  std::ranges::sort(samples, {}, &CurvePoint::x);
  std::vector<CurvePoint> points(std::min(kMostParts, samples.size() / kFewestInAPart));
  for (size_t part = 0; part < points.size(); ++part) {
    const size_t first = part * samples.size() / points.size();
    const size_t count = (part + 1) * samples.size() / points.size() - first;
    for (const CurvePoint& sample : std::span(samples).subspan(first, count)) {
      points[part].x += sample.x / static_cast<double>(count);
      points[part].y += sample.y / static_cast<double>(count);
    }
  }
  return points;
}

}  // namespace singa
