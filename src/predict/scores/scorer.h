#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "predict/scores/class_scores.h"
#include "singa/net/neural_net.h"
#include "singa/train/report.h"

namespace singa {

class Evaluator;

/// What each of a model's `count` results is, by its input layer: a class, a target, or a number.
std::vector<std::string> OutputNamesOf(const LayerProto& input, int64_t count, bool classifies);

/// Brings rows of `width` real targets back to the units of the table that they were fitted on, if
/// any.
void ToUsersUnits(const LayerProto& input, int64_t width, std::span<float> values);

/// Keeps count of how the weightiest loss's predictions compare with their labels, class by class
/// or target by target.
class Scorer {
 public:
  /// Runs the net's forward pass on its resident batch.
  void Forward(NeuralNet& net);
  /// Does so for all of an evaluator's batches, and returns the net's own metrics.
  Report Measure(const Evaluator& evaluator, int64_t step);
  void AddTo(Report& report) const;
  /// Gives the report the accuracy at the loss's threshold, if that has one.
  void ApplyThreshold(Report& report) const;
  const ClassScores& class_scores() const { return class_scores_; }

 private:
  struct Errors {
    double absolute = 0, squared = 0;
    double mean = 0,
           spread = 0;  ///< Of the labels: the latter sums their squared distances from it.
  };

  /// Of one of several labels that a sample may have.
  struct Marks {
    int64_t labelled = 0, predicted = 0, both = 0;
    std::vector<Ranking::Sample> samples = {};
  };

  void Observe(const Layer& loss);
  void CountClasses(const Layer& loss, std::span<const float> scores,
                    std::span<const float> labels);
  void CountLabels(std::span<const float> scores, std::span<const float> labels);
  void CountPixels(const Layer& loss, std::span<const float> scores, std::span<const float> labels);
  /// Keeps it if it is among the worst so far. `gap` is how far the label's score falls short.
  void Consider(const Layer& loss, int64_t row, double gap, Mistake mistake);
  void AddErrors(std::span<const float> predicted, std::span<const float> labels);
  /// Brings a forecast's values back to the units of their series, and scores the naive one.
  void Unscale(const Layer& loss, std::span<float> predicted, std::span<float> labels);
  void AddRankings(Report& report) const;
  void AddTargets(Report& report) const;

  ClassScores class_scores_;
  bool has_threshold_ = false;
  size_t marked_ = 0;            // How many labels Marks has seen.
  std::optional<Errors> naive_;  // Over all the steps of a forecast.
  std::vector<std::string> names_;
  std::vector<std::vector<int64_t>> confusion_;
  std::multimap<double, Mistake, std::greater<>> mistakes_;  // By their gaps.
  bool pixels_ = false;                                      // Whether the confusion counts pixels.
  std::vector<Marks> marks_;
  std::vector<Errors> errors_;
  double rows_ = 0;
};

}  // namespace singa
