#include "singa/train/server.h"

#include <algorithm>

#include "core/check.h"
#include "train/exchange/shard.h"
#include "train/exchange/step_consensus.h"

namespace singa {

class Server::State {
 public:
  State(const Address& self, const ServerSetup& setup, Dealer socket)
      : self_(self),
        topology_(setup.topology),
        monitor_(setup.monitor),
        socket_(std::move(socket)),
        shard_(self, setup, [this](Msg msg) { socket_.Send(std::move(msg)); }),
        workers_(shard_.empty() ? std::vector<Address>() : shard_.Workers()) {}

  void Run() {
    comm::Deadline quiet(monitor_.timeout());
    comm::Deadline slice(comm::Deadline::kSlice);
    while (!workers_.empty()) {
      monitor_.Check();
      if (std::optional<Msg> msg = socket_.Receive(comm::Deadline::kSlice)) {
        std::erase_if(waits_, [&](const Wait& wait) { return wait.party == msg->src(); });
        Handle(std::move(*msg));
      }
      if (!slice.Exhausted()) continue;
      slice.Renew();
      WatchAwaited();
      if (!quiet.Exhausted()) continue;
      quiet.Renew();
      for (const Address& worker : workers_)
        socket_.Send(MakeMsg(self_, worker, Say::kAlive, 0, 0));
    }
  }

 private:
  struct Wait {
    Address party;
    comm::Deadline deadline;
  };

  /// Ignores what is malformed, or from a stranger.
  void Handle(Msg msg) {
    if (msg.type() == static_cast<int>(Say::kGoodbye)) {
      std::erase(workers_, msg.src());
    } else if (msg.type() != static_cast<int>(Say::kWishes)) {
      shard_.Handle(std::move(msg));
    } else if (msg.src_flag() == Entity::kWorker && topology_.ProcessOf(msg.src()) >= 0 &&
               consensus_.Expects(msg.step())) {
      const int granted = consensus_.Decide(msg.step(), msg.target());
      socket_.Send(MakeMsg(self_, msg.src(), Say::kWishes, granted, msg.step()));
    }
  }

  /// Each has a deadline of its own, as one group may go on while another hangs.
  void WatchAwaited() {
    std::vector<Wait> waits;
    for (const Address& party : shard_.Awaited()) {
      if (party.flag == Entity::kWorker && std::ranges::count(workers_, party) == 0) continue;
      const auto known = std::ranges::find(waits_, party, &Wait::party);
      // Longer than a worker waits for another, so that the one who holds up both gets the blame.
      waits.push_back(known != waits_.end() ? *known
                                            : Wait{party, comm::Deadline(1.5 * monitor_.stall())});
    }
    waits_ = std::move(waits);
    for (Wait& wait : waits_)
      wait.deadline.Endure(monitor_, [&] { return monitor_.NameOf(wait.party); });
  }

  const Address self_;
  const Topology& topology_;
  const comm::FailureMonitor& monitor_;
  Dealer socket_;
  Shard shard_;
  StepConsensus consensus_;
  std::vector<Address> workers_;  // Those that have not finished.
  std::vector<Wait> waits_;
};

Server::Server(int group_id, int server_id) : address_{group_id, server_id, Entity::kServer} {}
Server::~Server() = default;

void Server::Setup(const ServerSetup& setup, Dealer socket) {
  state_ = std::make_unique<State>(address_, setup, std::move(socket));
}

void Server::Run() {
  Require(state_ != nullptr, "the server has not been set up");
  state_->Run();
}

}  // namespace singa
