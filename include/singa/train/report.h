#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "singa/core/export.h"
#include "singa/core/shape.h"

namespace singa {

struct Metric {
  std::string name;
  double value = 0;
};

/// How a classifier did on one class.
struct ClassResult {
  std::string name;                  ///< Its number, if the data names none.
  int64_t samples = 0;               ///< For masks, these are pixels.
  double precision = 0, recall = 0;  ///< 0 where there is nothing to divide by.
  /// A row of the confusion matrix: how many of those samples were taken for each class. It is
  /// empty where a sample has any number of labels.
  std::vector<int64_t> taken_for = {};
  /// For masks: the intersection of its labelled and its predicted pixels over their union. It is
  /// NaN if there are neither.
  std::optional<double> iou = {};
  /// How well its probability ranks its own samples above the others: the area under the ROC curve,
  /// and the average precision. They need samples of both kinds.
  std::optional<double> auc = {}, average_precision = {};

  double f1() const { return recall > 0 ? 2 * precision * recall / (precision + recall) : 0; }
};

struct CurvePoint {
  double x = 0, y = 0;
};

/// How much the model depends on one column of a table.
struct ColumnImportance {
  std::string column;
  /// How much the log loss, or for real targets the RMSE, rises when the column is shuffled.
  double increase = 0;
};

/// A sample that a classifier took for another class.
struct Mistake {
  std::string source;  ///< Where it is, as in "data.csv:12".
  int64_t label = 0, taken_for = 0;
  double probability = 0;  ///< Of the class that it was taken for.
  Shape shape = {};
  std::vector<float> sample = {};  ///< Row-major, and not standardised.
  /// For masks: the class of each pixel, with -1 for an ignored one, and the class that it was
  /// taken for. `label` and `taken_for` are then its commonest mistake, and `probability` the share
  /// of the pixels that are wrong.
  std::vector<int16_t> mask = {}, predicted_mask = {};
};

/// How a regression did on one target, in the units of the data.
struct TargetResult {
  std::string name;
  double mae = 0, rmse = 0;
  double r2 = 0;  ///< NaN for a constant target.
};

/// The metrics of some training steps, or of one evaluation. A plain value, whose calls cannot
/// fail, and which threads may share while none changes it.
struct SINGA_API Report {
  int64_t step = 0;
  std::string phase;  ///< "train", "val" or "test".
  int64_t samples = 0;
  std::vector<Metric> metrics;
  // Only a Model's test fills in one of these, for a net with at most 4096 results per sample or
  // pixel.
  std::vector<ClassResult> classes = {};
  std::vector<TargetResult> targets = {};
  /// With `classes`: the 16 whose own class scored furthest below the chosen one, the worst first.
  std::vector<Mistake> mistakes = {};
  /// For the second of two classes: its recall by the rate of false alarms.
  std::vector<CurvePoint> roc = {};
  /// The share of the samples that are of a class, by the probability that they were given. That
  /// class is the second of two, and otherwise each sample's likeliest.
  std::vector<CurvePoint> calibration = {};

  std::optional<double> Find(std::string_view name) const;

  /// As in "Test @ step 100  loss = 0.412000, accuracy = 0.850000 (10000 samples)".
  std::string ToString() const;
  /// One line of metrics.jsonl, without its newline, and with any classes or targets.
  std::string ToJson() const;
};

}  // namespace singa
