#pragma once

#include <atomic>

#include "comm/collective.h"

namespace singa::comm {

/// Carries blobs of any size between the members of a group that has a mailbox. For one thread at a
/// time.
class BlobChannel {
 public:
  /// The group must outlive this.
  explicit BlobChannel(Collective& group) : group_(group) {}

  /// It does not wait for the other member, and the tensor is free for reuse on return.
  void SendBlob(const Blob& blob, Mailbox::Lane lane = Mailbox::Lane::kBridges);
  /// Fills the tensor with the next blob from that member. Throws Error if that is another than is
  /// due, and PeerError if it does not come.
  void ReceiveBlob(const Blob& blob, Mailbox::Lane lane = Mailbox::Lane::kBridges);

  /// Any thread may ask.
  size_t bytes_sent() const { return bytes_sent_; }

 private:
  Mailbox& MailboxFor(const Blob& blob) const;
  void Reach(const char* point, const Blob& blob) const;

  Collective& group_;
  std::atomic<size_t> bytes_sent_ = 0;
};

}  // namespace singa::comm
