#include <algorithm>
#include <deque>

#include "comm/mesh.h"

namespace singa::comm {
namespace {

class SocketMesh final : public Mesh {
 public:
  SocketMesh(const Watch& watch, Roster roster, Dealer socket, Channel channel)
      : Mesh(watch, std::move(roster)),
        socket_(std::move(socket)),
        channel_(channel),
        inboxes_(this->roster().size()),
        held_(inboxes_.size()) {}

  void Exchange(std::span<Parcel> parcels, Patience& patience) override {
    const auto& [members, rank] = roster();
    // Each starts with the next member, so that they do not all send to one at once.
    for (int distance = 1; distance < roster().size(); ++distance) {
      const int to = (rank + distance) % roster().size();
      Msg msg;
      msg.set_src(members[rank]);
      msg.set_dst(members[to]);
      msg.set_channel(channel_);
      msg.add_frame(parcels[to].out.data(), parcels[to].out.size());
      socket_.Send(std::move(msg));
    }
    for (int from = 0; from < roster().size(); ++from) {
      if (from == rank) continue;
      while (inboxes_[from].empty()) {
        if (!ReceiveOne()) WaitedFor(from, patience);
      }
      held_[from] = std::move(inboxes_[from].front());
      inboxes_[from].pop_front();
      parcels[from].in = held_[from].frame();
    }
  }

 private:
  bool ReceiveOne() {
    std::optional<Msg> msg = socket_.Receive(Patience::kSlice);
    if (!msg) return false;
    const size_t from = std::ranges::find(roster().members, msg->src()) - roster().members.begin();
    if (from < inboxes_.size()) inboxes_[from].push_back(std::move(*msg));
    return true;
  }

  Dealer socket_;
  Channel channel_;
  std::vector<std::deque<Msg>> inboxes_;  // A member may be a round ahead.
  std::vector<Msg> held_;                 // What the last round's parcels point into.
};

}  // namespace

std::unique_ptr<Mesh> MakeSocketMesh(const Watch& watch, Roster roster, Dealer socket,
                                     Channel channel) {
  return std::make_unique<SocketMesh>(watch, std::move(roster), std::move(socket), channel);
}

}  // namespace singa::comm
