#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "singa/core/export.h"
#include "singa/net/neural_net.h"
#include "singa/train/report.h"

namespace singa {

struct PerformanceTotals;

/// Collects a net's loss and metrics over any number of batches, each sample counting once.
///
/// A GPU's figures arrive a few batches late, so that it never has to wait for the host. A call
/// waits for those that are on their way, unless it says otherwise. For one thread. A GPU's fault
/// is an Error from the call that waits.
class SINGA_API Performance {
 public:
  /// The net must outlive this.
  explicit Performance(NeuralNet& net);
  Performance(Performance&&) noexcept;
  Performance& operator=(Performance&&) noexcept;
  ~Performance();

  /// Adds the net's last forward pass, without waiting for it. Allocates nothing.
  void Update();
  /// The same for another instance of the net, such as one with another batch size.
  void Update(NeuralNet& net);
  void Reset();

  /// "loss" is the weighted sum of the losses. Any other name, such as "accuracy", is that of the
  /// weightiest layer that reports it. Where several layers do, each also has "<layer>.<name>". A
  /// mean over nothing is 0. The copies of an unrolled layer are added up, and "perplexity" is e to
  /// the power of its mean.
  std::vector<Metric> metrics() const;
  /// As in "loss = 0.412000, accuracy = 0.850000".
  std::string ToString() const;
  /// The weighted loss of the last Update alone.
  double last_loss() const;

  // Internal.
  /// The same as last_loss, for the last batch that has arrived. It does not wait.
  double recent_loss() const;
  const PerformanceTotals& totals() const;
  /// Totals of a net with other metrics are dropped.
  void Restore(const PerformanceTotals& totals);

 private:
  struct State;

  State& Settled() const;

  std::unique_ptr<State> state_;
};

}  // namespace singa
