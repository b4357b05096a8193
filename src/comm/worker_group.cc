#include "comm/worker_group.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "comm/process/machine.h"
#include "core/check.h"

namespace singa::comm {

WorkerGroup::WorkerGroup(std::unique_ptr<Collective> layers, std::unique_ptr<Collective> gradients)
    : layers_(std::move(layers)),
      blob_channel_(*layers_),
      gradients_(std::move(gradients)),
      // Those that wait on the host can say for whom, so they go first.
      stuck_(1.25 * layers_->monitor().stall()) {}

void WorkerGroup::Connect(Device& device, bool encrypt, const NoticeCallback& on_notice,
                          const std::function<void()>& check) {
  if (size() == 1) return;
  ops::Interconnect* const interconnect = ops::Interconnect::Of(device);
  std::string identity;
  std::string obstacle = "not every worker has a GPU and NCCL";
  try {
    if (interconnect != nullptr) identity = interconnect->Identify();
  } catch (const InputError& error) {
    obstacle = error.what();
  }
  const std::vector<std::string> all = layers_->Share(identity);
  const bool capable = std::ranges::count(all, "") == 0;
  if (!capable || std::set(all.begin(), all.end()).size() < all.size()) {
    if (interconnect == nullptr) return;
    on_notice(fmt::format("the workers exchange through the host, which is slower than NCCL: {}",
                          capable ? "some of them share a GPU" : obstacle));
    return;
  }
  const std::vector<std::string> machines = layers_->Share(MachineId());
  if (encrypt && std::ranges::count(machines, machines.front()) < size()) {
    on_notice(
        "the GPUs exchange through the host, as NCCL cannot encrypt; on a network that you trust, "
        "cluster { encrypt: false } is much faster");
    return;
  }
  const std::vector<std::string> processes =
      layers_->Share(fmt::format("{} {}", MachineId(), getpid()));
  gpus_share_a_process_ = std::set(processes.begin(), processes.end()).size() < processes.size();
  const std::string group = layers_->Share(rank() == 0 ? interconnect->NewGroup() : "").front();
  device_reducer_ =
      interconnect->Join(group, rank(), size(), layers_->monitor().stall().count(), check);
  connected_ = true;
}

void WorkerGroup::Sum(const Tensor& tensor) {
  if (size() == 1) return;
  if (device_reducer_) {
    device_reducer_->Sum(tensor);
    return;
  }
  const std::span<std::byte> bytes = OnHost(tensor, staging_);
  if (tensor.dtype() == DType::kFloat64) {
    layers_->Sum(As<double>(bytes));
  } else if (tensor.dtype() == DType::kBFloat16) {
    layers_->SumBFloat16(As<uint16_t>(bytes));
  } else {
    layers_->Sum(As<float>(bytes));
  }
  if (bytes.data() != tensor.address()) tensor.Upload(bytes);
}

void WorkerGroup::RequireSound() {
  ++signs_of_life_;
  layers_->monitor().Check();
  if (device_reducer_) device_reducer_->Check();
}

void WorkerGroup::Patrol() {
  ops::DeviceReducer* const reducer = device_reducer();
  if (reducer == nullptr) return;
  const size_t signs = signs_of_life_ + bytes_sent();
  if (std::exchange(patrolled_, signs) != signs || !busy_) stuck_.Renew();
  if (layers_->monitor().failure()) reducer->Abort();
  stuck_.Endure(layers_->monitor(), [&] { return "a GPU in the group of " + layers_->name(); });
  reducer->Check();
}

size_t WorkerGroup::bytes_sent() const {
  return layers_->bytes_sent() + blob_channel_.bytes_sent() +
         (gradients_ ? gradients_->bytes_sent() : 0);
}

std::span<std::byte> OnHost(const Tensor& tensor, std::vector<std::byte>& staging) {
  if (!tensor.device()->asynchronous()) {
    return {static_cast<std::byte*>(tensor.address()), tensor.bytes()};
  }
  staging.resize(tensor.bytes());
  tensor.Download(staging);
  return staging;
}

}  // namespace singa::comm
