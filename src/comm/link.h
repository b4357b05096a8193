#pragma once

#include <deque>
#include <functional>
#include <map>

#include "comm/failure_monitor.h"
#include "singa/comm/msg.h"

namespace singa::comm {

/// One end of the conversation between two processes. Over a wire that loses, repeats and reorders,
/// it delivers each message once and in order: they are numbered, and kept until acknowledged.
/// It has no socket and no clock of its own. For one thread.
class Link {
 public:
  struct Options {
    /// Further messages wait here while this much is unacknowledged, which bounds all the queues
    /// on the way.
    size_t window_bytes = size_t{16} << 20;
    /// Doubles with each attempt. Only a broken connection loses messages, so this is long.
    Clock::duration resend_after = std::chrono::seconds(2);
    /// The longest that the other end hears nothing.
    Clock::duration heartbeat = std::chrono::seconds(1);
    /// Off switches, for tests. The second is for parameters only, so that a job still starts.
    bool resend = true;
    bool deduplicate = true;
  };

  using Outlet = std::function<void(Msg)>;

  /// `transmit` puts a message on the wire, and `deliver` gets those of the other end.
  Link(const Options& options, Outlet transmit, Outlet deliver);

  void Send(Msg msg);
  /// Takes what came off the wire.
  void Receive(Msg msg);
  /// Acknowledges, resends and beats as is due. It should come several times per `resend_after`.
  void Tick(Clock::time_point now);

  /// Whether all that was sent has been acknowledged.
  bool settled() const { return outbox_.empty(); }

 private:
  /// What a message counts for in the window, where its header is not free either.
  static size_t Weight(const Msg& msg) { return msg.bytes() + 1024; }

  void Transmit(Msg msg);
  void FillWindow();
  void TakeAcknowledgement(uint64_t count);

  Options options_;
  Outlet transmit_, deliver_;
  Clock::time_point now_ = Clock::now();
  Clock::time_point spoke_at_;

  std::deque<Msg> outbox_;  // The unacknowledged ones, of which the first in_flight_ have left.
  size_t in_flight_ = 0;
  size_t in_flight_bytes_ = 0;
  uint64_t numbered_ = 0;
  Clock::duration resend_after_;
  Clock::time_point progressed_at_ = now_;

  uint64_t delivered_ = 0;
  std::map<uint64_t, Msg> early_;
  size_t early_bytes_ = 0;
  size_t unacknowledged_bytes_ = 0;
};

}  // namespace singa::comm
