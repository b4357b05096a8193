#include "comm/stub.h"

#include <algorithm>

#include "comm/failure.h"
#include "comm/faults.h"
#include "core/check.h"

namespace singa::comm {
namespace {

using std::chrono::milliseconds;

/// The type of an unnumbered message that carries a Failure.
constexpr int kAlarm = 1;
constexpr size_t kLongestAlarm = 4096;

/// A Link bounds what is on the wire, and a party never has more than one step's messages out.
SocketOptions Unlimited() { return {.queue_length = 0}; }

Link::Options LinkOptionsOf(const FailureMonitor& monitor) {
  Link::Options options;
  const auto timeout = std::chrono::duration_cast<Clock::duration>(monitor.timeout());
  options.heartbeat = std::min(options.heartbeat, timeout / 10);
  monitor.faults().Disturb(options);
  return options;
}

milliseconds TickOf(const Link::Options& options) {
  return std::chrono::duration_cast<milliseconds>(
      std::min<Clock::duration>({milliseconds(20), options.heartbeat, options.resend_after / 4}));
}

}  // namespace

/// All that concerns one other process.
struct Stub::Line {
  std::string name;
  Dealer dealer;
  Deadline silence;
  std::unique_ptr<Link> link = {};
};

Stub::Stub(FailureMonitor& monitor, Options options)
    : monitor_(monitor),
      options_(std::move(options)),
      link_options_(LinkOptionsOf(monitor)),
      neighbours_(Unlimited()) {
  static std::atomic<uint64_t> made = 0;
  neighbours_endpoint_ = neighbours_.Bind(fmt::format("inproc://singa.stub.{}", made++));
  poller_.Add(neighbours_);
}

Stub::~Stub() {
  closing_ = true;
  if (thread_.joinable()) thread_.join();
}

std::string Stub::Listen(const std::string& endpoint, const std::vector<std::string>& public_keys) {
  poller_.Add(listener_.emplace(SocketOptions{.keys = options_.keys}, public_keys));
  return listener_->Bind(endpoint);
}

Dealer Stub::Open(const Address& address, Channel channel) {
  Dealer dealer(address, channel, Unlimited());
  dealer.Connect(neighbours_endpoint_);
  return dealer;
}

void Stub::Start(const std::vector<Peer>& peers) {
  for (int process = 0; process < std::ssize(peers); ++process) {
    if (process == options_.process) continue;
    const Peer& peer = peers[process];
    // It has no name at the other end, so a stranger cannot take its place there.
    Dealer dealer({.queue_length = 0, .keys = options_.keys});
    dealer.Connect(peer.endpoint, peer.public_key);
    auto line =
        std::make_unique<Line>(Line{peer.name, std::move(dealer), Deadline(monitor_.timeout())});
    line->link = std::make_unique<Link>(
        link_options_,
        monitor_.faults().Disturb([this, &to = *line](Msg msg) { Transmit(to, std::move(msg)); },
                                  options_.job + options_.process * peers.size() + process),
        [this](Msg msg) {
          if (Locate(msg.dst()) != options_.process || !neighbours_.Send(std::move(msg)))
            ++misaddressed_;
        });
    lines_[process] = std::move(line);
  }
  thread_ = std::thread(&Stub::Run, this);
}

void Stub::Run() {
  monitor_.Guard([this] {
    while (!closing_ && !monitor_.failure()) ServeOne(TickOf(link_options_));
    if (!monitor_.failure()) Drain();
  });
  if (monitor_.failure()) monitor_.Guard([this] { SoundAlarm(); });
}

bool Stub::ServeOne(milliseconds timeout) {
  Socket* const socket = poller_.Wait(timeout);
  if (std::optional<Msg> msg = socket != nullptr ? socket->Receive() : std::nullopt) {
    if (socket == &neighbours_) {
      Route(std::move(*msg));
    } else {
      TakeFromWire(std::move(*msg));
    }
  }
  if (Clock::now() - ticked_at_ >= TickOf(link_options_)) Tick();
  return socket != nullptr;
}

int Stub::Locate(const Address& address) const {
  return address.flag == Entity::kStub ? address.id : options_.locate(address);
}

void Stub::Route(Msg msg) {
  const int process = Locate(msg.dst());
  if (const auto line = lines_.find(process); line != lines_.end()) {
    line->second->link->Send(std::move(msg));
  } else if (process != options_.process || !neighbours_.Send(std::move(msg))) {
    ++misaddressed_;
  }
}

void Stub::TakeFromWire(Msg msg) {
  const auto found = lines_.find(msg.postmark().process);
  if (msg.postmark().job != options_.job || found == lines_.end()) {
    ++misaddressed_;
    return;
  }
  Line& line = *found->second;
  line.silence.Renew();
  if (msg.postmark().sequence == 0 && msg.type() == kAlarm) {
    const std::string_view bytes(static_cast<const char*>(msg.frame_data()), msg.frame_size());
    monitor_.Raise(Failure::Parse(bytes).Relayed());
  } else {
    line.link->Receive(std::move(msg));
  }
}

void Stub::Transmit(Line& line, Msg msg) const {
  msg.postmark().job = options_.job;
  msg.postmark().process = options_.process;
  line.dealer.Send(std::move(msg));
}

void Stub::Tick() {
  ticked_at_ = Clock::now();
  refused_ = misaddressed_ + (listener_ ? listener_->refused() : 0);
  for (auto& [process, line] : lines_) {
    line->link->Tick(ticked_at_);
    if (line->silence.Exhausted() && !closing_) {
      Fail<PeerError>("{} has been silent for {:g} s", line->name, monitor_.timeout().count());
    }
  }
}

void Stub::Drain() {
  // The last acknowledgement can always be lost, so this cannot wait for certainty.
  const auto deadline = Clock::now() + 2 * link_options_.resend_after + milliseconds(500);
  const auto settled = [](const auto& entry) { return entry.second->link->settled(); };
  while (Clock::now() < deadline && ServeOne({})) {
  }
  while (Clock::now() < deadline && !std::ranges::all_of(lines_, settled)) {
    ServeOne(TickOf(link_options_));
  }
  Tick();
}

void Stub::SoundAlarm() {
  const Failure failure = Failure::Of(monitor_.failure());
  if (failure.kind == Failure::Kind::kRelayed) return;
  const std::string bytes = failure.Serialize().substr(0, kLongestAlarm);
  for (auto& [process, line] : lines_) {
    Msg alarm;
    alarm.set_type(kAlarm);
    alarm.postmark() = {.job = options_.job, .process = options_.process};
    alarm.add_frame(bytes.data(), bytes.size());
    line->dealer.Send(std::move(alarm));
  }
}

}  // namespace singa::comm
