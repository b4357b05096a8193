#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ops/runtime/queue.h"
#include "singa/net/neural_net.h"

namespace singa {

/// Brings a small tensor to the host after each batch. From an asynchronous device it arrives two
/// batches later, which keeps that device busy, and also keeps the host from running further ahead.
class LateReader {
 public:
  using Receiver = std::function<void(std::span<const std::byte>, const BatchPosition&)>;

  LateReader(Device& device, size_t bytes, Receiver receiver);

  /// Queues a copy, and receives those that are due. The very first is awaited.
  void Send(const Tensor& tensor, const BatchPosition& position);
  /// Receives all that are on their way.
  void Settle();

 private:
  struct Parcel {
    std::unique_ptr<ops::Readback> bytes;
    BatchPosition position;
  };

  void Receive();

  Receiver receiver_;
  std::vector<Parcel> ring_;  // Batch n is in slot n % size.
  size_t sent_ = 0;
  size_t arrived_ = 0;
};

}  // namespace singa
