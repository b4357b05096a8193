#pragma once

// How well scores rank and how well probabilities fit, which needs all the samples at once.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "singa/train/report.h"

namespace singa {

/// The samples of one class and of all others, by their falling scores.
class Ranking {
 public:
  struct Sample {
    float score;
    bool positive;
  };
  /// What is found from one score on.
  struct Cut {
    double score = 0;
    double hits = 0, alarms = 0;  ///< The true and the false positives.
  };

  explicit Ranking(std::vector<Sample> samples);

  /// One for each different score. The last has all the samples.
  const std::vector<Cut>& cuts() const { return cuts_; }
  /// What follows needs samples of both kinds.
  bool has_both() const {
    return !cuts_.empty() && cuts_.back().hits > 0 && cuts_.back().alarms > 0;
  }
  double Auc() const;
  double AveragePrecision() const;
  std::vector<CurvePoint> RocCurve() const;

 private:
  std::vector<Cut> cuts_;
};

/// The scores of a classifier's samples before the softmax, with their labels.
class ClassScores {
 public:
  /// It keeps the first 2^24 scores.
  void Add(std::span<const float> scores, int64_t label);

  size_t size() const { return labels_.size(); }
  /// Whether it has kept all that were added.
  bool complete() const { return added_ == size(); }
  /// The mean over all that were added.
  double log_loss() const { return loss_ / static_cast<double>(added_); }

  /// The sum over those that it has kept, with the scores divided by that.
  double TotalLossAt(double temperature) const;
  /// By the logarithm of the odds of that class.
  Ranking RankingOf(int64_t positive) const;
  /// As Report::calibration, in up to ten parts of equally many samples.
  std::vector<CurvePoint> CalibrationCurve() const;

 private:
  std::span<const float> ScoresOf(size_t sample) const {
    return std::span(scores_).subspan(sample * classes_, classes_);
  }

  size_t classes_ = 0, added_ = 0;
  double loss_ = 0;
  std::vector<float> scores_;
  std::vector<float> totals_;  // For each sample, the logarithm of the softmax's divisor.
  std::vector<int32_t> labels_;
};

/// How many scores are kept for ranking.
inline constexpr size_t kMostRankedScores = size_t{1} << 24;

}  // namespace singa
