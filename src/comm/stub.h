#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "comm/link.h"
#include "singa/comm/socket.h"

namespace singa::comm {

/// The post office of a process, on a thread of its own. Workers and servers send everything to it.
/// It hands a message to its neighbour at once, or over a Link to the stub of another process. It
/// reports to the monitor when a process falls silent or fails, and tells the others when this one
/// does.
class Stub {
 public:
  struct Peer {
    std::string name;  ///< For messages.
    std::string endpoint;
    std::string public_key;  ///< Empty without encryption.
  };

  struct Options {
    int process = 0;
    /// Messages that carry another number are refused.
    uint64_t job = 0;
    /// The process of a worker or server, or -1 if the job has no such party.
    std::function<int(const Address&)> locate = [](const Address&) { return 0; };
    std::optional<KeyPair> keys = {};
  };

  /// The monitor must outlive this.
  Stub(FailureMonitor& monitor, Options options);
  Stub(const Stub&) = delete;
  Stub& operator=(const Stub&) = delete;
  /// Unless the monitor has a failure, it first lets what was sent arrive, for a few seconds at
  /// most.
  ~Stub();

  // These come in this order. A process that is alone needs no Listen, and has no peers.

  /// Returns the endpoint for the others, of whom it admits those with these keys.
  std::string Listen(const std::string& endpoint, const std::vector<std::string>& public_keys);
  /// The socket of a party in this process.
  Dealer Open(const Address& address, Channel channel);
  /// `peers` are all the processes, this one included.
  void Start(const std::vector<Peer>& peers);

  /// How many messages it has turned away. Any thread may ask.
  size_t refused() const { return refused_; }

 private:
  struct Line;

  void Run();
  bool ServeOne(std::chrono::milliseconds timeout);
  void Route(Msg msg);
  void TakeFromWire(Msg msg);
  void Transmit(Line& line, Msg msg) const;
  void Tick();
  void Drain();
  void SoundAlarm();
  int Locate(const Address& address) const;

  FailureMonitor& monitor_;
  const Options options_;
  Link::Options link_options_;
  Router neighbours_;
  std::string neighbours_endpoint_;
  std::optional<Router> listener_;
  Poller poller_;
  std::map<int, std::unique_ptr<Line>> lines_;  // By process.
  Clock::time_point ticked_at_;
  size_t misaddressed_ = 0;

  std::atomic<size_t> refused_ = 0;
  std::atomic<bool> closing_ = false;
  std::thread thread_;
};

}  // namespace singa::comm
