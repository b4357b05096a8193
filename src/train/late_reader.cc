#include "train/late_reader.h"

namespace singa {

LateReader::LateReader(Device& device, size_t bytes, Receiver receiver)
    : receiver_(std::move(receiver)), ring_(device.asynchronous() ? 3 : 1) {
  for (Parcel& parcel : ring_) parcel.bytes = ops::Readback::Make(device, bytes);
}

void LateReader::Send(const Tensor& tensor, const BatchPosition& position) {
  Parcel& parcel = ring_[sent_ % ring_.size()];
  parcel.bytes->Start(tensor);
  parcel.position = position;
  ++sent_;
  if (arrived_ == 0 || sent_ - arrived_ == ring_.size()) Receive();
}

void LateReader::Settle() {
  while (arrived_ < sent_) Receive();
}

void LateReader::Receive() {
  const Parcel& parcel = ring_[arrived_++ % ring_.size()];
  receiver_(parcel.bytes->Wait(), parcel.position);
}

}  // namespace singa
