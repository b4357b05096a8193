#include <array>
#include <condition_variable>
#include <list>
#include <map>
#include <thread>

#include "comm/mesh.h"

namespace singa::comm {
namespace {

struct Envelope {
  BlobLabel label;
  std::vector<std::byte> bytes;
};

/// What one member has sent. No member can be more than a round ahead of another, so two sets of
/// buffers are enough, and one that fails leaves nobody reading its memory.
struct Outbox {
  /// For each member, by the parity of the round.
  std::vector<std::array<std::vector<std::byte>, 2>> buffers;
  std::atomic<uint64_t> rounds = 0;
  std::mutex mutex;  // For `posted`, and guards what follows it.
  std::condition_variable posted;
  std::map<std::pair<int, Mailbox::Lane>, std::list<Envelope>> letters;  // By receiver.
  std::list<Envelope> spare;  // Those that have been read, for their memory.
};

class ThreadMesh final : public Mesh, public Mailbox {
 public:
  ThreadMesh(const FailureMonitor& monitor, Roster roster,
             std::shared_ptr<std::vector<Outbox>> outboxes)
      : Mesh(monitor, std::move(roster)), outboxes_(std::move(outboxes)) {}

  void Exchange(std::span<Parcel> parcels, Deadline& deadline) override {
    const int rank = roster().rank;
    Outbox& own = (*outboxes_)[rank];
    const uint64_t round = own.rounds + 1;
    for (int to = 0; to < roster().size(); ++to) {
      if (to != rank)
        own.buffers[to][round % 2].assign(parcels[to].out.begin(), parcels[to].out.end());
    }
    {
      const std::scoped_lock lock(own.mutex);
      own.rounds = round;
    }
    own.posted.notify_all();
    for (int from = 0; from < roster().size(); ++from) {
      if (from == rank) continue;
      Await(from, round, deadline);
      parcels[from].in = (*outboxes_)[from].buffers[rank][round % 2];
    }
  }

  Mailbox* mailbox() override { return this; }

  void Post(int to, Lane lane, const BlobLabel& label, const Tensor& bytes) override {
    Outbox& own = (*outboxes_)[roster().rank];
    std::list<Envelope> letter;
    std::unique_lock lock(own.mutex);
    if (own.spare.empty()) own.spare.emplace_back();
    letter.splice(letter.end(), own.spare, own.spare.begin());
    lock.unlock();
    Envelope& envelope = letter.front();
    envelope.label = label;
    envelope.bytes.resize(bytes.bytes());
    bytes.Download(envelope.bytes);
    lock.lock();
    std::list<Envelope>& letters = own.letters[{to, lane}];
    letters.splice(letters.end(), letter);
    own.posted.notify_all();
  }

  Letter Fetch(int from, Lane lane, Deadline& deadline) override {
    if (!read_.empty()) {
      Outbox& lender = (*outboxes_)[read_from_];
      const std::scoped_lock lock(lender.mutex);
      lender.spare.splice(lender.spare.begin(), read_);
    }
    Outbox& outbox = (*outboxes_)[read_from_ = from];
    std::unique_lock lock(outbox.mutex);
    std::list<Envelope>& letters = outbox.letters[{roster().rank, lane}];
    while (!outbox.posted.wait_for(lock, Deadline::kSlice, [&] { return !letters.empty(); }))
      WaitedFor(from, deadline);
    read_.splice(read_.end(), letters, letters.begin());
    return {read_.front().label, read_.front().bytes};
  }

 private:
  void Await(int member, uint64_t round, Deadline& deadline) const {
    Outbox& outbox = (*outboxes_)[member];
    const auto arrived = [&] { return outbox.rounds >= round; };
    // Most waits are shorter than it takes to sleep and wake.
    const Clock::time_point bedtime = Clock::now() + std::chrono::microseconds(50);
    while (!arrived() && Clock::now() < bedtime) std::this_thread::yield();
    std::unique_lock lock(outbox.mutex);
    while (!outbox.posted.wait_for(lock, Deadline::kSlice, arrived)) WaitedFor(member, deadline);
  }

  std::shared_ptr<std::vector<Outbox>> outboxes_;
  std::list<Envelope> read_;  // The last letter.
  int read_from_ = 0;
};

}  // namespace

std::vector<std::unique_ptr<Mesh>> MakeThreadMesh(const FailureMonitor& monitor,
                                                  const std::vector<Address>& members) {
  const auto outboxes = std::make_shared<std::vector<Outbox>>(members.size());
  std::vector<std::unique_ptr<Mesh>> ends;
  for (int rank = 0; rank < std::ssize(members); ++rank) {
    (*outboxes)[rank].buffers.resize(members.size());
    ends.push_back(std::make_unique<ThreadMesh>(monitor, Roster{members, rank}, outboxes));
  }
  return ends;
}

}  // namespace singa::comm
