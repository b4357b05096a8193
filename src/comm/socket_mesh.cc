#include <algorithm>
#include <array>
#include <cstring>
#include <deque>

#include "comm/mesh.h"

namespace singa::comm {
namespace {

/// The types of message. A letter has its lane for a target, and its label as a first frame.
constexpr int kParcel = 0;
constexpr int kLetter = 1;

class SocketMesh final : public Mesh, public Mailbox {
 public:
  SocketMesh(const FailureMonitor& monitor, Roster roster, Dealer socket, Channel channel)
      : Mesh(monitor, std::move(roster)),
        socket_(std::move(socket)),
        channel_(channel),
        inboxes_(this->roster().size()),
        letters_(inboxes_.size()),
        held_(inboxes_.size()) {}

  void Exchange(std::span<Parcel> parcels, Deadline& deadline) override {
    const int rank = roster().rank;
    // Each starts with the next member, so that they do not all send to one at once.
    for (int distance = 1; distance < roster().size(); ++distance) {
      const int to = (rank + distance) % roster().size();
      Msg msg = MsgTo(to, kParcel);
      msg.add_frame(parcels[to].out.data(), parcels[to].out.size());
      socket_.Send(std::move(msg));
    }
    for (int from = 0; from < roster().size(); ++from) {
      if (from == rank) continue;
      held_[from] = Await(inboxes_[from], from, deadline);
      parcels[from].in = held_[from].frame();
    }
  }

  Mailbox* mailbox() override { return this; }

  void Post(int to, Lane lane, const BlobLabel& label, const Tensor& bytes) override {
    Msg msg = MsgTo(to, kLetter);
    msg.set_target(static_cast<int>(lane));
    msg.add_frame(&label, sizeof(label));
    bytes.Download(msg.add_frame(bytes.bytes()));
    socket_.Send(std::move(msg));
  }

  Letter Fetch(int from, Lane lane, Deadline& deadline) override {
    letter_ = Await(letters_[from].at(static_cast<size_t>(lane)), from, deadline);
    Letter letter;
    if (letter_.frame_size() != sizeof(letter.label)) return letter;
    std::memcpy(&letter.label, letter_.frame_data(), sizeof(letter.label));
    if (letter_.next_frame()) letter.bytes = letter_.frame();
    return letter;
  }

 private:
  Msg MsgTo(int member, int type) const {
    Msg msg;
    msg.set_src(roster().members[roster().rank]);
    msg.set_dst(roster().members[member]);
    msg.set_channel(channel_);
    msg.set_type(type);
    return msg;
  }

  Msg Await(std::deque<Msg>& queue, int from, Deadline& deadline) {
    while (queue.empty()) {
      if (!ReceiveOne()) WaitedFor(from, deadline);
    }
    Msg msg = std::move(queue.front());
    queue.pop_front();
    return msg;
  }

  bool ReceiveOne() {
    std::optional<Msg> msg = socket_.Receive(Deadline::kSlice);
    if (!msg) return false;
    const size_t from = std::ranges::find(roster().members, msg->src()) - roster().members.begin();
    if (from == inboxes_.size()) return true;
    std::deque<Msg>& queue =
        msg->type() == kLetter ? letters_[from][msg->target() == 0 ? 0 : 1] : inboxes_[from];
    queue.push_back(std::move(*msg));
    return true;
  }

  Dealer socket_;
  Channel channel_;
  std::vector<std::deque<Msg>> inboxes_;                 // A member may be a round ahead.
  std::vector<std::array<std::deque<Msg>, 2>> letters_;  // By sender and lane.
  std::vector<Msg> held_;  // What the last round's parcels point into.
  Msg letter_;             // The same for the last letter.
};

}  // namespace

std::unique_ptr<Mesh> MakeSocketMesh(const FailureMonitor& monitor, Roster roster, Dealer socket,
                                     Channel channel) {
  return std::make_unique<SocketMesh>(monitor, std::move(roster), std::move(socket), channel);
}

}  // namespace singa::comm
