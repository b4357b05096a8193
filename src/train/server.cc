#include "singa/train/server.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"
#include "train/referee.h"
#include "train/shard.h"

namespace singa {

class Server::State {
 public:
  State(const Address& self, const ServerSetup& setup, Dealer socket)
      : self_(self),
        watch_(setup.watch),
        socket_(std::move(socket)),
        shard_(self, setup, [this](Msg msg) { socket_.Send(std::move(msg)); }),
        workers_(shard_.empty() ? std::vector<Address>() : shard_.Workers()) {}

  void Run() {
    // Longer than a worker waits for another, so that the one who holds up both gets the blame.
    comm::Patience patience(1.5 * watch_.stall());
    comm::Patience quiet(watch_.timeout());
    while (!workers_.empty()) {
      watch_.Check();
      if (std::optional<Msg> msg = socket_.Receive(comm::Patience::kSlice)) {
        patience.Renew();
        if (!Handle(std::move(*msg))) ++refused_;
      } else if (const std::vector<std::string> awaited = Awaited(); awaited.empty()) {
        patience.Renew();  // It is up to another server group, which has deadlines of its own.
      } else {
        patience.Endure(watch_, [&] { return ListSome(awaited); });
      }
      if (!quiet.Exhausted()) continue;
      quiet.Renew();
      for (const Address& worker : workers_)
        socket_.Send(MakeMsg(self_, worker, Say::kAlive, 0, 0));
    }
  }

  size_t refused() const { return refused_; }

 private:
  bool Handle(Msg msg) {
    if (msg.type() == static_cast<int>(Say::kGoodbye)) return std::erase(workers_, msg.src()) > 0;
    if (msg.type() != static_cast<int>(Say::kWishes)) return shard_.Handle(std::move(msg));
    const int granted = referee_.Decide(msg.step(), msg.target());
    return socket_.Send(MakeMsg(self_, msg.src(), Say::kWishes, granted, msg.step()));
  }

  std::vector<std::string> Awaited() const {
    std::vector<std::string> names;
    for (const Address& party : shard_.Awaited()) {
      const bool finished =
          party.flag == Entity::kWorker && std::ranges::count(workers_, party) == 0;
      if (!finished) names.push_back(watch_.NameOf(party));
    }
    return names;
  }

  const Address self_;
  const comm::Watch& watch_;
  Dealer socket_;
  Shard shard_;
  Referee referee_;
  std::vector<Address> workers_;  // Those that have not finished.
  size_t refused_ = 0;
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

size_t Server::refused() const { return state_ ? state_->refused() : 0; }

}  // namespace singa
