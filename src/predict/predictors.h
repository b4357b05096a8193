#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "singa/net/neural_net.h"

namespace singa {

/// Runs predictions of any size on a few lanes, each of which has nets of its own and computes one
/// batch at a time. A call is cut into full batches and then powers of two, so a lane needs few
/// nets, and how a sample is computed depends only on its place in the call. Any thread may use it.
class Predictors {
 public:
  /// Builds a net of that batch size, whose first layer is its input and whose last its output.
  using Build = std::function<std::shared_ptr<NeuralNet>(int64_t)>;

  struct Options {
    int lanes = 1;
    int64_t batch_size = 1;
    /// Whether one call may start threads to use the lanes that are idle.
    bool spread = true;
  };

  Predictors(Build build, const Options& options);

  /// `results` has room for as many rows.
  void Run(int64_t rows, std::span<const float> samples, std::span<float> results);
  /// Runs `work` in the place of a batch.
  void InLane(const std::function<void()>& work);
  /// Runs `work` while no lane computes.
  void Alone(const std::function<void()>& work);

 private:
  using Lane = std::map<int64_t, std::shared_ptr<NeuralNet>>;  ///< By batch size.
  class Lease;

  void RunBatch(int64_t rows, std::span<const float> samples, std::span<float> results);
  size_t CountIdle();

  const Build build_;
  const Options options_;
  std::vector<Lane> lanes_;
  std::mutex alone_;  // Keeps two callers of Alone from each holding some of the lanes.

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::vector<Lane*> idle_;  // The last is taken first, so that a light load warms few.
  uint64_t next_ticket_ = 0, serving_ = 0;
};

}  // namespace singa
