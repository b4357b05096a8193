#include "backend/cuda/communicator.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "backend/cuda/runtime.h"
#include "backend/cuda/teardown.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

/// `doing` follows "while".
void CheckNccl(ncclResult_t status, const char* doing) {
  if (status == ncclSuccess) return;
  const NcclLibrary& nccl = OpenNccl();
  const std::string_view detail = nccl.get_last_error(nullptr);
  const std::string message =
      fmt::format("NCCL failed while {}: {}{}{}", doing, nccl.get_error_string(status),
                  detail.empty() ? "" : "; its last warning was: ", detail);
  if (status == ncclInvalidArgument || status == ncclInvalidUsage ||
      status == ncclUnhandledCudaError) {
    throw Error(message);
  }
  throw PeerError(message);
}

ncclDataType_t TypeOf(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32) return ncclFloat32;
  if (tensor.dtype() == DType::kFloat64) return ncclFloat64;
  Require(tensor.dtype() == DType::kBFloat16,
          "workers can sum only tensors of float32, float64 or bfloat16");
  return ncclBfloat16;
}

}  // namespace

std::string Communicator::NewGroup() {
  ncclUniqueId id{};
  CheckNccl(OpenNccl().get_unique_id(&id), "making a group");
  return {id.internal, sizeof id.internal};
}

Communicator::Communicator(int device, const std::string& group, int worker, int workers,
                           double seconds, const std::function<void()>& check)
    : device_(device),
      worker_(worker),
      workers_(workers),
      deadline_(std::min<Seconds>(Seconds(seconds), Teardown::kDeadline)),
      teardown_(Teardown::Share()) {
  ncclUniqueId id{};
  Require(group.size() == sizeof id.internal, "the name of an NCCL group has {} bytes, not {}",
          sizeof id.internal, group.size());
  Require(worker >= 0 && worker < workers, "there is no worker {} among {}", worker, workers);
  std::memcpy(id.internal, group.data(), group.size());
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;

  const DeviceScope scope(device_);
  try {
    const ncclResult_t status =
        Await(nccl_.init_rank(&comm_, workers, id, worker, &config), Seconds(seconds), check);
    Require<PeerError>(status != ncclInProgress,
                       "worker {} of {}, on cuda:{}, waited {:g} s for the others to join it "
                       "through NCCL; NCCL_DEBUG=INFO may show why",
                       worker, workers, device_, seconds);
    CheckNccl(status, "joining the other workers");
  } catch (...) {
    Abort();
    throw;
  }
}

Communicator::~Communicator() {
  if (finalized_ && !aborted_) {
    teardown_->Start(device_, nccl_.destroy, comm_);
  } else {
    Abort();
  }
}

// An abort at once could drop what this worker has yet to send for a slower one's last sum.
bool Communicator::Finalize() {
  const DeviceScope scope(device_);
  finalized_ =
      !aborted_ && Poll() == ncclSuccess && Await(nccl_.finalize(comm_), deadline_) == ncclSuccess;
  return finalized_;
}

void Communicator::Sum(const Tensor& tensor, cudaStream_t stream) {
  Enqueue(tensor, [&](ncclDataType_t type) {
    return nccl_.all_reduce(tensor.address(), tensor.address(), tensor.size(), type, ncclSum, comm_,
                            stream);
  });
}

void Communicator::ReduceScatter(const Tensor& whole, cudaStream_t stream) {
  void* const own = static_cast<std::byte*>(whole.address()) + whole.bytes() / workers_ * worker_;
  Enqueue(whole, [&](ncclDataType_t type) {
    return nccl_.reduce_scatter(whole.address(), own, whole.size() / workers_, type, ncclSum, comm_,
                                stream);
  });
}

void Communicator::AllGather(const Tensor& part, const Tensor& whole, cudaStream_t stream) {
  Require(part.bytes() * workers_ == whole.bytes(), "{} parts of {} do not fill {}", workers_,
          part.shape(), whole.shape());
  Enqueue(part, [&](ncclDataType_t type) {
    return nccl_.all_gather(part.address(), whole.address(), part.size(), type, comm_, stream);
  });
}

void Communicator::Enqueue(const Tensor& tensor,
                           const std::function<ncclResult_t(ncclDataType_t)>& call) {
  const ncclDataType_t type = TypeOf(tensor);
  const std::scoped_lock lock(mutex_);
  RequireNotAborted();
  CheckNccl(Poll(), "summing");
  if (tensor.size() == 0) return;
  // A thread of NCCL's launches the kernel, and until then nothing else may enter the stream.
  const ncclResult_t status = Await(call(type));
  RequireNotAborted();
  CheckNccl(status, "summing");
}

void Communicator::Check() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  RequireNotAborted();
  if (lock) CheckNccl(Poll(), "summing");  // Otherwise a Sum is polling, and will throw.
}

void Communicator::Abort() noexcept {
  aborted_ = true;
  const std::scoped_lock lock(mutex_);
  if (comm_ != nullptr) teardown_->Start(device_, nccl_.abort, std::exchange(comm_, nullptr));
}

ncclResult_t Communicator::Poll() const {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t status = nccl_.get_async_error(comm_, &state);
  return status == ncclSuccess ? state : status;
}

ncclResult_t Communicator::Await(ncclResult_t status, Seconds deadline,
                                 const std::function<void()>& check) const {
  // A launch takes microseconds. Anything longer is a wait for a peer, and not worth a core.
  constexpr std::chrono::milliseconds kNap{1};
  const Clock::time_point start = Clock::now();
  while (status == ncclInProgress && !aborted_) {
    const Seconds waited = Clock::now() - start;
    if (waited < kNap) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kNap);
    }
    if (check) check();
    status = Poll();
    if (waited >= deadline) break;
  }
  return status;
}

void Communicator::RequireNotAborted() const {
  Require<PeerError>(!aborted_, "the sums between cuda:{} and the other workers were given up",
                     device_);
}

}  // namespace singa::cuda
