#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "comm/mesh.h"

namespace singa::comm {

/// What the members of a group do together. They all make the same calls in the same order, and
/// all get the same bits, as they do again in another run of as many. For one thread at a time.
class Collective {
 public:
  /// The monitor must outlive this.
  Collective(const FailureMonitor& monitor, Roster roster)
      : monitor_(monitor), roster_(std::move(roster)), deadline_(monitor.stall()) {}
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  virtual ~Collective() = default;

  const Roster& roster() const { return roster_; }
  int rank() const { return roster_.rank; }
  int size() const { return roster_.size(); }
  std::string name() const { return roster_.members[rank()].ToString(); }
  const FailureMonitor& monitor() const { return monitor_; }
  /// Null for a transport that only works while the sender polls it.
  virtual Mailbox* mailbox() { return nullptr; }
  /// By this member, so far. Any thread may ask.
  size_t bytes_sent() const { return bytes_sent_; }
  /// The same for the messages that it has sent, or the calls that it has made of MPI's.
  size_t messages() const { return messages_; }

  /// Replaces the values by their sums.
  virtual void Sum(std::span<float> values) = 0;
  virtual void Sum(std::span<double> values) = 0;
  virtual void SumBFloat16(std::span<uint16_t> values) = 0;
  /// The two halves of a sum, for what has one equal part for each member. The first sums only this
  /// member's part, and the second gives it those of the others.
  virtual void ReduceScatter(std::span<float> values) = 0;
  virtual void AllGather(std::span<std::byte> bytes) = 0;
  /// Every member's bytes, of any length. With `only_to`, other members get empty ones.
  std::vector<std::string> Share(std::string_view own, std::optional<int> only_to = {});

  /// What each of so many members sends in a sum of that size.
  static double BytesToSum(double bytes, int members);

  /// How long a member may keep the others waiting. At first it is the monitor's stall().
  void set_deadline(Seconds limit) { deadline_ = limit; }

 protected:
  /// Whether a sum is so small, or between so few, that each member sends all of its values.
  static bool TakesOneRound(double bytes, int members);

  /// Fills `all`, which is as long as `sizes` for a member that is to get them.
  virtual void Gather(std::string_view own, std::span<const uint64_t> sizes,
                      std::optional<int> only_to, std::span<std::string> all) = 0;

  Seconds deadline() const { return deadline_; }
  void Count(size_t bytes) {
    bytes_sent_ += bytes;
    ++messages_;
  }

 private:
  const FailureMonitor& monitor_;
  const Roster roster_;
  Seconds deadline_;
  std::atomic<size_t> bytes_sent_ = 0, messages_ = 0;
};

/// One whose members all send to each other, in rounds of bounded size. It adds in the order of the
/// members, so every kind of mesh gives the same bits, and it rounds a sum of bfloat16 only once.
std::unique_ptr<Collective> MakeCollective(std::unique_ptr<Mesh> mesh);

/// Returns at most `length` elements from `first` on, which may lie beyond the end.
template <typename Element>
std::span<Element> Clip(std::span<Element> all, size_t first, size_t length) {
  const std::span<Element> rest = all.subspan(std::min(first, all.size()));
  return rest.first(std::min(length, rest.size()));
}

}  // namespace singa::comm
