#include "comm/blob_channel.h"

#include <algorithm>

#include "comm/faults.h"
#include "core/check.h"

namespace singa::comm {
namespace {

/// The bytes of a letter that starts at `first`.
Tensor LetterOf(const Tensor& tensor, size_t first) {
  const size_t length = std::min(Mesh::kMaxBytes, tensor.bytes() - first);
  return tensor.Carve(first, {static_cast<int64_t>(length)}, DType::kUInt8);
}

std::string Describe(const BlobLabel& label, size_t bytes) {
  return fmt::format("{} bytes of blob {} for micro-batch {} of step {}", bytes, label.number,
                     label.micro_batch, label.step);
}

}  // namespace

Mailbox& BlobChannel::MailboxFor(const Blob& blob) const {
  const Roster& roster = group_.roster();
  Require(blob.worker >= 0 && blob.worker < roster.size() && blob.worker != roster.rank,
          "worker {} of {} cannot pass a blob to or from worker {}", roster.rank, roster.size(),
          blob.worker);
  Require(blob.tensor.defined() && blob.tensor.IsDense(), "a blob must be a row-major tensor");
  Require(group_.mailbox() != nullptr,
          "under mpirun, only the workers of a partitioned net can pass blobs");
  group_.monitor().Check();
  return *group_.mailbox();
}

void BlobChannel::Reach(const char* point, const Blob& blob) const {
  const Roster& roster = group_.roster();
  group_.monitor().faults().Reach(roster.members[roster.rank], point, blob.label.step);
}

void BlobChannel::SendBlob(const Blob& blob, Mailbox::Lane lane) {
  Mailbox& mailbox = MailboxFor(blob);
  for (size_t first = 0; first < blob.tensor.bytes(); first += Mesh::kMaxBytes) {
    if (first > 0) Reach("send", blob);
    mailbox.Post(blob.worker, lane, blob.label, LetterOf(blob.tensor, first));
  }
  bytes_sent_ += blob.tensor.bytes();
}

void BlobChannel::ReceiveBlob(const Blob& blob, Mailbox::Lane lane) {
  Mailbox& mailbox = MailboxFor(blob);
  for (size_t first = 0; first < blob.tensor.bytes(); first += Mesh::kMaxBytes) {
    if (first > 0) Reach("receive", blob);
    Deadline deadline(group_.monitor().stall());
    const Mailbox::Letter letter = mailbox.Fetch(blob.worker, lane, deadline);
    const Tensor room = LetterOf(blob.tensor, first);
    if (letter.label != blob.label || letter.bytes.size() != room.bytes()) {
      Fail<Error>("{} is out of step: it sent {}, where {} were due",
                  group_.roster().members[blob.worker].ToString(),
                  Describe(letter.label, letter.bytes.size()), Describe(blob.label, room.bytes()));
    }
    room.Upload(letter.bytes);
  }
}

}  // namespace singa::comm
