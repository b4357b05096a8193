#include "train/exchange/host_transport.h"

#include "comm/worker_group.h"

namespace singa {

void HostTransport::Start(Transfer transfer) {
  {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(transfer));
  }
  executor_.Add();
}

void HostTransport::MoveNext() {
  std::unique_lock lock(mutex_);
  const auto [whole, part] = std::move(waiting_.front());
  waiting_.pop_front();
  lock.unlock();
  const std::span<std::byte> bytes = comm::OnHost(whole, staging_);
  if (part.defined()) {
    const std::span<std::byte> own = bytes.subspan(collective_.rank() * part.bytes(), part.bytes());
    if (own.data() != part.address()) part.Download(own);
    collective_.AllGather(bytes);
  } else {
    collective_.ReduceScatter(comm::As<float>(bytes));
  }
  if (bytes.data() != whole.address()) whole.Upload(bytes);
}

}  // namespace singa
