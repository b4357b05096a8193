#include "backend/cuda/interconnect.h"

#include <utility>

#include "backend/cuda/communicator.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

/// Each sum comes after the one before it, in whichever stream, so two never run at once.
class NcclReducer final : public ops::DeviceReducer {
 public:
  NcclReducer(std::shared_ptr<Queue> queue, const std::string& group, int worker, int workers,
              double seconds)
      : queue_(std::move(queue)),
        communicator_(
            std::make_unique<Communicator>(queue_->index(), group, worker, workers, seconds)) {}
  NcclReducer(const NcclReducer&) = delete;
  NcclReducer& operator=(const NcclReducer&) = delete;

  ~NcclReducer() override {
    communicator_.reset();
    queue_->Drain();  // A sum that was started and never finished may still write to its tensor.
  }

  void Sum(const Tensor& tensor) override {
    RequireSummable(tensor);
    const Queue::Turn turn(*queue_);
    turn.Join();
    communicator_->Sum(tensor, turn.stream());
  }

  void StartSum(const Tensor& tensor) override {
    RequireSummable(tensor);
    const Queue::Turn turn(*queue_);
    communicator_->Sum(tensor, turn.Fork());
  }

  void FinishSums() override { Queue::Turn(*queue_).Join(); }
  void Check() override { communicator_->Check(); }
  void Abort() noexcept override { communicator_->Abort(); }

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
  std::unique_ptr<Communicator> communicator_;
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
    return Communicator::NewGroup();
  }

  std::unique_ptr<ops::DeviceReducer> Join(const std::string& group, int worker, int workers,
                                           double seconds) override {
    return std::make_unique<NcclReducer>(queue_, group, worker, workers, seconds);
  }

 private:
  const std::shared_ptr<Queue> queue_;
};

}  // namespace

std::unique_ptr<ops::Interconnect> MakeInterconnect(std::shared_ptr<Queue> queue) {
  return std::make_unique<NcclInterconnect>(std::move(queue));
}

}  // namespace singa::cuda
