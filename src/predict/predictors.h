#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "predict/ports.h"
#include "singa/net/neural_net.h"

namespace singa {

class NotFiniteError : public InputError {
 public:
  NotFiniteError() : InputError("a value of the samples is not finite") {}
};

/// Runs predictions of any size on a few lanes, each of which has nets of its own and computes one
/// batch at a time. A call is cut into full batches and then powers of two, so a lane needs few
/// nets, and how a sample is computed depends only on its place in the call. Any thread may use it.
class Predictors {
 public:
  /// What tells a lane's nets apart: their batch size, and their NetSetup::lengths.
  using NetSize = std::pair<int64_t, std::map<std::string, int64_t>>;
  using Build = std::function<std::shared_ptr<NeuralNet>(const NetSize&)>;

  /// The values of one input port for all the samples of a call, without padding.
  struct Column {
    std::span<const std::byte> values;
    std::span<const int64_t> lengths = {};
    /// For floats of one length: has each batch checked while it is in the cache, and
    /// NotFiniteError thrown for a NaN or an infinity.
    bool must_be_finite = false;
  };

  struct Options {
    int lanes = 1;
    int64_t batch_size = 1;
    /// Whether one call may start threads to use the lanes that are idle.
    bool spread = true;
  };

  /// `ports` must outlive it.
  Predictors(Build build, const Ports& ports, const Options& options);

  /// Takes a column of so many rows for each input port, and returns the values of each output
  /// port.
  std::vector<FieldValues> Run(int64_t rows, std::span<const Column> columns);
  /// Runs `work` in the place of a batch.
  void InLane(const std::function<void()>& work);
  /// Runs `work` while no lane computes.
  void Alone(const std::function<void()>& work);

 private:
  using Lane = std::map<NetSize, std::shared_ptr<NeuralNet>>;
  class Lease;

  /// Returns the values of each output port, with any padding.
  std::vector<std::vector<float>> Compute(int64_t rows, std::span<const Column> columns);
  /// `results` has the room for each output port.
  void RunBatch(int64_t rows, std::span<const Column> columns,
                std::span<const std::span<float>> results);
  /// For a net that must not see padding: batches are of rows that have the same lengths.
  std::vector<FieldValues> RunByLengths(int64_t rows, std::span<const Column> columns);
  /// Returns the size of the next batch when so many rows are left.
  int64_t NextBatchSize(int64_t rows) const;
  /// Calls `run` for each number below `batches`, which have so many rows together.
  void Spread(size_t batches, int64_t rows, const std::function<void(size_t)>& run);
  size_t CountIdle();

  const Build build_;
  const Ports& ports_;
  const Options options_;
  std::vector<Lane> lanes_;
  std::mutex alone_;  // Keeps two callers of Alone from each holding some of the lanes.

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::vector<Lane*> idle_;  // The last is taken first, so that a light load warms few.
  uint64_t next_ticket_ = 0, serving_ = 0;
};

}  // namespace singa
