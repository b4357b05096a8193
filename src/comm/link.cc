#include "comm/link.h"

#include <algorithm>

namespace singa::comm {

Link::Link(const Options& options, Outlet transmit, Outlet deliver)
    : options_(options),
      transmit_(std::move(transmit)),
      deliver_(std::move(deliver)),
      resend_after_(options.resend_after) {}

void Link::Send(Msg msg) {
  msg.postmark().sequence = ++numbered_;
  outbox_.push_back(std::move(msg));
  FillWindow();
}

void Link::Transmit(Msg msg) {
  msg.postmark().acknowledged = delivered_;
  unacknowledged_bytes_ = 0;
  spoke_at_ = now_;
  transmit_(std::move(msg));
}

void Link::FillWindow() {
  if (in_flight_ == 0) progressed_at_ = now_;
  for (; in_flight_ < outbox_.size() && in_flight_bytes_ < options_.window_bytes; ++in_flight_) {
    in_flight_bytes_ += Weight(outbox_[in_flight_]);
    Transmit(outbox_[in_flight_]);
  }
}

void Link::TakeAcknowledgement(uint64_t count) {
  for (; in_flight_ > 0 && outbox_.front().postmark().sequence <= count; --in_flight_) {
    in_flight_bytes_ -= Weight(outbox_.front());
    outbox_.pop_front();
    progressed_at_ = now_;
    resend_after_ = options_.resend_after;
  }
}

void Link::Receive(Msg msg) {
  const internal::Postmark mark = msg.postmark();
  TakeAcknowledgement(mark.acknowledged);
  if (mark.sequence > 0) {
    // A repeat is acknowledged too, as it may mean that the last acknowledgement was lost.
    unacknowledged_bytes_ += Weight(msg);
    if (mark.sequence <= delivered_ || early_.contains(mark.sequence)) {
      if (!options_.deduplicate && msg.channel() == Channel::kParam) deliver_(std::move(msg));
    } else if (mark.sequence == delivered_ + 1 || early_bytes_ < options_.window_bytes) {
      early_bytes_ += Weight(msg);
      early_.emplace(mark.sequence, std::move(msg));
    }
  }
  while (auto next = early_.extract(delivered_ + 1)) {
    ++delivered_;
    early_bytes_ -= Weight(next.mapped());
    deliver_(std::move(next.mapped()));
  }
  FillWindow();
  if (unacknowledged_bytes_ >= options_.window_bytes / 4) Transmit({});
}

void Link::Tick(Clock::time_point now) {
  now_ = now;
  if (options_.resend && in_flight_ > 0 && now - progressed_at_ >= resend_after_) {
    for (size_t i = 0; i < in_flight_; ++i) Transmit(outbox_[i]);
    progressed_at_ = now;
    resend_after_ = std::min(2 * resend_after_, 16 * options_.resend_after);
  }
  if (unacknowledged_bytes_ > 0 || now - spoke_at_ >= options_.heartbeat) Transmit({});
}

}  // namespace singa::comm
