#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "backend/cuda/libraries/nccl_library.h"
#include "singa/core/tensor.h"

namespace singa::cuda {

class Teardown;

/// One worker's NCCL communicator. It is non-blocking, which is the only kind that another thread
/// may abort. A failure of the network or of a peer is a PeerError.
class Communicator {
 public:
  /// Bytes for the constructors of all the workers.
  static std::string NewGroup();

  /// Waits up to `seconds` for the other workers, as ops::Interconnect::Join does.
  Communicator(int device, const std::string& group, int worker, int workers, double seconds,
               const std::function<void()>& check);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  /// Aborts the sums unless Finalize has succeeded. The graphs that hold any must be gone.
  ~Communicator();

  /// Lets the queued sums finish. Returns false if they have failed, or if that takes long.
  bool Finalize();

  /// Returns once the sum is in the stream, whose device must be current. The first sums of a group
  /// also connect its workers, so they wait for each other, or for Abort.
  void Sum(const Tensor& tensor, cudaStream_t stream);
  /// As those of ops::DeviceReducer, and otherwise like Sum.
  void ReduceScatter(const Tensor& whole, cudaStream_t stream);
  void AllGather(const Tensor& part, const Tensor& whole, cudaStream_t stream);

  // Any thread may call these two.
  void Check();
  void Abort() noexcept;

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  /// Makes a collective call on that tensor, and waits until it is in its stream.
  void Enqueue(const Tensor& tensor, const std::function<ncclResult_t(ncclDataType_t)>& call);
  /// The communicator's state. Only the holder of `mutex_` may ask, or Finalize.
  ncclResult_t Poll() const;
  /// Polls until a call that returned `status` is over. It is ncclInProgress still if `deadline`
  /// ran out, or if Abort is waiting.
  ncclResult_t Await(ncclResult_t status, Seconds deadline = Seconds::max(),
                     const std::function<void()>& check = {}) const;
  void RequireNotAborted() const;

  const NcclLibrary& nccl_ = OpenNccl();
  const int device_, worker_, workers_;
  const Seconds deadline_;  ///< Of Finalize.
  const std::shared_ptr<Teardown> teardown_;

  bool finalized_ = false;
  std::atomic<bool> aborted_ = false;
  std::mutex mutex_;  // Guards comm_, and every call on it: NCCL allows one thread at a time.
  ncclComm_t comm_ = nullptr;
};

}  // namespace singa::cuda
