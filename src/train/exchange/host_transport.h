#pragma once

#include <deque>
#include <mutex>

#include "comm/collective.h"
#include "ops/runtime/reducer.h"
#include "train/exchange/serial_executor.h"

namespace singa {

/// Moves shards through the host, on a thread of its own.
class HostTransport final : public ops::ShardTransport {
 public:
  /// It has the collective to itself, which must outlive it.
  explicit HostTransport(comm::Collective& collective)
      : collective_(collective), executor_([this](size_t /*number*/) { MoveNext(); }) {}

  void StartReduceScatter(const Tensor& whole) override { Start({whole}); }
  void StartAllGather(const Tensor& part, const Tensor& whole) override { Start({whole, part}); }
  void FinishSums() override { executor_.Finish(); }
  /// Does not wait for so many of the last transfers.
  void FinishAllBut(size_t last) { executor_.FinishAllBut(last); }

 private:
  struct Transfer {
    Tensor whole;
    Tensor part = {};  ///< Undefined for a sum.
  };

  void Start(Transfer transfer);
  void MoveNext();

  comm::Collective& collective_;
  std::mutex mutex_;  // Guards waiting_.
  std::deque<Transfer> waiting_;
  std::vector<std::byte> staging_;
  SerialExecutor executor_;
};

}  // namespace singa
