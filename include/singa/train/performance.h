#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "singa/core/export.h"
#include "singa/net/neural_net.h"
#include "singa/train/report.h"

namespace singa {

/// Collects a net's loss and metrics over any number of batches, each sample counting once.
class SINGA_API Performance {
 public:
  /// All that has been collected, as a checkpoint stores it.
  struct Totals {
    int64_t samples = 0;
    std::vector<double> sums, counts;  ///< One per metric of the net.
  };

  /// The net must outlive this.
  explicit Performance(NeuralNet& net);

  /// Adds the net's last forward pass. Allocates nothing.
  void Update() { Update(*net_); }
  /// The same for another instance of the net, such as one with another batch size.
  void Update(NeuralNet& net);
  void Reset();

  /// "loss" is the weighted sum of the losses. Any other name, such as "accuracy", is that of the
  /// weightiest layer that reports it. Where several layers do, each also has "<layer>.<name>". A
  /// mean over nothing is 0.
  std::vector<Metric> metrics() const;
  std::string ToString() const { return FormatMetrics(metrics()); }
  /// The weighted loss of the last Update alone.
  double last_loss() const { return last_loss_; }

  const Totals& totals() const { return totals_; }
  /// Totals of a net with other metrics are dropped.
  void Restore(const Totals& totals);

 private:
  NeuralNet* net_;
  Totals totals_;
  double last_loss_ = 0;
};

}  // namespace singa
