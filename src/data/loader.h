#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "data/dataset.h"

namespace singa::data {

/// Cuts the endless stream of a data set's epochs into batches, and reads ahead on its own thread.
/// A batch depends only on its position, so there is no state to save. For one calling thread.
class Loader {
 public:
  /// `count` rows from `first` on, and again every `period` rows.
  struct Rows {
    int64_t first, count, period;
  };

  struct Options {
    int64_t batch_size = 1;
    /// With the epoch, fixes the order of the samples. Without one they come as stored.
    std::optional<uint64_t> shuffle_key;
    bool prefetch = true;
    /// How many loaders take turns at the stream, so how many batches apart this one's are.
    int64_t turns = 1;
    /// The rows of a batch whose samples are wanted, if not all; there may be none. Labels and
    /// fields always come whole.
    std::optional<Rows> rows = {};
    /// How many read the samples of a batch, if that is costly.
    int threads = 1;
    /// How many read once the caller has had to wait, and so leaves its cores idle. At least those.
    int idle_threads = 1;
  };

  struct FieldBatch {
    std::vector<std::byte> values;
    std::vector<float> lengths;
  };

  struct Batch {
    std::vector<int64_t> indices;  ///< Of all its rows, in the data set.
    std::vector<std::byte> samples;
    std::vector<float> labels;
    std::vector<FieldBatch> fields;
  };

  Loader(std::shared_ptr<const Dataset> dataset, const Options& options);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  /// The batch that starts `position` samples into the stream. It lasts until another is asked for.
  /// With prefetching, consecutive batches are ready beforehand. They allocate nothing, unless the
  /// data set is `costly`: then each starts threads, whose reads allocate. Throws what reading
  /// threw.
  const Batch& Get(int64_t position);
  /// How long those calls have taken so far.
  std::chrono::duration<double> waited() const { return waited_; }

 private:
  int64_t stride() const { return options_.batch_size * options_.turns; }
  const Batch& Fetch(int64_t position);
  void ChooseSamples(int64_t position, std::span<int64_t> indices) const;
  void Fill(int64_t position, Batch& batch);
  void ReadLabels(size_t row, Batch& batch) const;
  /// `slot` counts the wanted rows.
  void ReadSample(size_t slot, Batch& batch) const;
  void FillCostlyRow(size_t row, Batch& batch) const;
  void ReadAhead(int64_t position);
  void Stop();

  const std::shared_ptr<const Dataset> dataset_;
  const Options options_;
  std::vector<size_t> wanted_;  // Rows.
  std::vector<Batch> ring_;  // Batch n is in slot n % size. The reader owns it until filled_ > n.
  std::thread reader_;
  int reader_process_ = 0;
  std::chrono::duration<double> waited_{};
  int64_t next_position_ = -1;
  const Batch* current_ = nullptr;  // The one that is a stride before that.

  std::atomic<bool> starved_ = true;  // Whether the caller had to wait for its last batch.

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  size_t filled_ = 0;
  size_t taken_ = 0;  // The caller is still using batch taken_ - 1.
  bool stopping_ = false;
  std::exception_ptr failure_;
};

}  // namespace singa::data
