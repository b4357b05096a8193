#pragma once

#include <memory>
#include <vector>

#include "comm/blob_channel.h"
#include "comm/collective.h"
#include "ops/runtime/reducer.h"
#include "singa/core/device.h"

namespace singa::comm {

/// One worker's ties to the others of its group. It sums tensors over the devices' own
/// interconnect where it can, and otherwise through the host.
class WorkerGroup final : public ops::Reducer {
 public:
  /// `gradients` is null unless the group exchanges them by all-reduce.
  WorkerGroup(std::unique_ptr<Collective> layers, std::unique_ptr<Collective> gradients);

  /// Joins the interconnect if every worker has a device of its own on it. All call this together,
  /// before any Sum. `on_notice` hears why GPUs have to go through the host.
  /// With `encrypt`, those of different machines do, as the interconnect cannot. `check` may end
  /// the wait for the others by throwing.
  void Connect(Device& device, bool encrypt, const NoticeCallback& on_notice,
               const std::function<void()>& check);

  void Sum(const Tensor& tensor) override;
  /// For the worker, after it has waited for its device, and before it trusts what that computed.
  /// Throws if the sums were given up. It also counts as a sign of life.
  void RequireSound();
  /// For one other thread, about once per Deadline::kSlice. Throws if the interconnect has failed
  /// or the worker has been stuck for too long, and gives up the device's sums once the monitor has
  /// a failure.
  void Patrol();
  /// Whether the worker is at work, and so can be stuck.
  void set_busy(bool busy) { busy_ = busy; }

  int rank() const { return layers_->rank(); }
  int size() const { return layers_->size(); }
  /// For the worker's own thread.
  Collective& layers() { return *layers_; }
  BlobChannel& blob_channel() { return blob_channel_; }
  /// For a thread that works beside it.
  Collective& gradients() { return *gradients_; }
  /// Null if sums go through the host. Any thread may ask.
  ops::DeviceReducer* device_reducer() const {
    return connected_ ? device_reducer_.get() : nullptr;
  }
  /// Whether two of the workers on the interconnect are threads of one process.
  bool gpus_share_a_process() const { return gpus_share_a_process_; }
  /// Through the host.
  size_t bytes_sent() const;
  /// Those of its collectives.
  size_t messages() const {
    return layers_->messages() + (gradients_ ? gradients_->messages() : 0);
  }

 private:
  std::unique_ptr<Collective> layers_;
  BlobChannel blob_channel_;
  std::unique_ptr<Collective> gradients_;
  std::unique_ptr<ops::DeviceReducer> device_reducer_;
  bool gpus_share_a_process_ = false;
  std::atomic<bool> connected_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<size_t> signs_of_life_ = 0;
  size_t patrolled_ = 0;  // The signs of life and bytes sent, as Patrol last saw them.
  Deadline stuck_;
  std::vector<std::byte> staging_;
};

/// The elements of a row-major tensor, for the host to work on. Those of a GPU are copied into
/// `staging`, and go back with Tensor::Upload.
std::span<std::byte> OnHost(const Tensor& tensor, std::vector<std::byte>& staging);

/// Bytes that are aligned for `Element`, as that.
template <typename Element>
std::span<Element> As(std::span<std::byte> bytes) {
  return {reinterpret_cast<Element*>(bytes.data()), bytes.size() / sizeof(Element)};
}

}  // namespace singa::comm
