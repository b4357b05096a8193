#include "backend/cuda/interconnect.h"

#include <utility>

#include "backend/cuda/communicator.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

/// A communicator runs its sums in order, so those beside the queue have one of their own.
/// Otherwise each sum of batch norm would wait for the gradients that are on their way.
/// It does all the same where NCCL cannot keep two communicators from a deadlock.
class NcclReducer final : public ops::DeviceReducer {
 public:
  /// `group` has the names of both communicators.
  NcclReducer(std::shared_ptr<Queue> queue, const std::string& group, int worker, int workers,
              double seconds, const std::function<void()>& check)
      : queue_(std::move(queue)),
        in_order_(std::make_unique<Communicator>(queue_->index(), group.substr(0, group.size() / 2),
                                                 worker, workers, seconds, check)),
        beside_(std::make_unique<Communicator>(queue_->index(), group.substr(group.size() / 2),
                                               worker, workers, seconds, check)) {}
  NcclReducer(const NcclReducer&) = delete;
  NcclReducer& operator=(const NcclReducer&) = delete;

  ~NcclReducer() override {
    // The sums of either may be queued behind one of the other's that will never end.
    if (!beside_->Finalize() || !in_order_->Finalize()) Abort();
    beside_.reset();
    in_order_.reset();
    queue_->Drain();  // A sum that was started and never finished may still write to its tensor.
  }

  void Sum(const Tensor& tensor) override {
    RequireSummable(tensor);
    const Queue::Turn turn(*queue_);
    if (!OpenNccl().orders_launches) turn.Join();
    in_order_->Sum(tensor, turn.stream());
  }

  void StartSum(const Tensor& tensor) override {
    RequireSummable(tensor);
    const Queue::Turn turn(*queue_);
    beside_->Sum(tensor, turn.Fork());
  }

  void StartReduceScatter(const Tensor& whole) override {
    RequireSummable(whole);
    const Queue::Turn turn(*queue_);
    beside_->ReduceScatter(whole, turn.Fork());
  }

  void StartAllGather(const Tensor& part, const Tensor& whole) override {
    RequireSummable(part);
    RequireSummable(whole);
    const Queue::Turn turn(*queue_);
    beside_->AllGather(part, whole, turn.Fork());
  }

  void FinishSums() override { Queue::Turn(*queue_).Join(); }
  void Check() override {
    in_order_->Check();
    beside_->Check();
  }
  void Abort() noexcept override {
    in_order_->Abort();
    beside_->Abort();
  }

 private:
  /// NCCL would answer with a fault that takes the other workers along.
  void RequireSummable(const Tensor& tensor) const {
    Require(tensor.defined() && tensor.device()->name() == device_name_,
            "a tensor that {} sums with other workers must be on that device", device_name_);
    Require(tensor.IsDense(), "a tensor that workers sum must be row-major, and this {} is not",
            tensor.shape());
  }

  const std::shared_ptr<Queue> queue_;
  const std::string device_name_ = fmt::format("cuda:{}", queue_->index());
  std::unique_ptr<Communicator> in_order_, beside_;
};

class NcclInterconnect final : public ops::Interconnect {
 public:
  explicit NcclInterconnect(std::shared_ptr<Queue> queue) : queue_(std::move(queue)) {}

  std::string Identify() override {
    OpenNccl();
    cudaDeviceProp properties{};
    Check(cudaGetDeviceProperties(&properties, queue_->index()), "asking about the GPU");
    std::string identity = "GPU-";
    for (const char byte : properties.uuid.bytes) {
      identity += fmt::format("{:02x}", static_cast<uint8_t>(byte));
    }
    return identity;
  }

  std::string NewGroup() override {
    const DeviceScope scope(queue_->index());
    return Communicator::NewGroup() + Communicator::NewGroup();
  }

  std::unique_ptr<ops::DeviceReducer> Join(const std::string& group, int worker, int workers,
                                           double seconds,
                                           const std::function<void()>& check) override {
    return std::make_unique<NcclReducer>(queue_, group, worker, workers, seconds, check);
  }

 private:
  const std::shared_ptr<Queue> queue_;
};

}  // namespace

std::unique_ptr<ops::Interconnect> MakeInterconnect(std::shared_ptr<Queue> queue) {
  return std::make_unique<NcclInterconnect>(std::move(queue));
}

}  // namespace singa::cuda
