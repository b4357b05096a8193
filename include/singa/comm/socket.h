#pragma once

// ZeroMQ sockets that carry a Msg. Each is for one thread at a time.

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "singa/comm/msg.h"
#include "singa/core/export.h"

namespace singa {

/// CURVE keys, as 40 characters each.
struct SINGA_API KeyPair {
  std::string public_key, secret_key;

  /// Throws Error if this machine's ZeroMQ cannot encrypt.
  static KeyPair Generate();
};

struct SocketOptions {
  /// A peer that sends a larger frame is disconnected.
  size_t max_frame_bytes = size_t{4} << 20;
  /// How many messages may wait for one peer, or from it. 0 means any number.
  int queue_length = 1000;
  /// With these it encrypts, and talks only to peers whose public keys it was given.
  std::optional<KeyPair> keys = {};
};

class SINGA_API Socket {
 public:
  Socket(Socket&&) noexcept;
  Socket& operator=(Socket&&) noexcept;
  /// Gives what is unsent a tenth of a second.
  virtual ~Socket();

  /// Queues the message, and never waits. False if the queue is full or the peer is unknown. Throws
  /// InputError for a frame over the limit.
  bool Send(Msg msg);
  /// Nothing once `timeout` has passed, which may be the largest. Whatever is not a Msg of this
  /// version is dropped.
  std::optional<Msg> Receive(std::chrono::milliseconds timeout = {});
  /// How many it has dropped.
  size_t refused() const;

 protected:
  struct State;

  Socket(bool routes, const SocketOptions& options);
  State& state() const { return *state_; }

 private:
  friend class Poller;

  std::optional<Msg> ReceiveWaiting();

  std::unique_ptr<State> state_;
};

/// Talks to one Router.
class SINGA_API Dealer final : public Socket {
 public:
  explicit Dealer(const SocketOptions& options = {}) : Socket(false, options) {}
  /// One that the router can send to: it gets the messages with this destination and channel.
  Dealer(const Address& address, Channel channel, const SocketOptions& options = {});

  /// Does not wait for the router, which may come later. Throws InputError for a bad endpoint, or
  /// if only one of the options' keys and `router_key` is given.
  void Connect(const std::string& endpoint, const std::string& router_key = "");
};

/// Receives from any number of dealers, and sends each message to the one that it is addressed to.
class SINGA_API Router final : public Socket {
 public:
  /// With keys, it admits only the dealers that have one of `dealer_keys`.
  explicit Router(const SocketOptions& options = {},
                  const std::vector<std::string>& dealer_keys = {});

  /// Listens at "inproc://NAME", "ipc://PATH" or "tcp://ADDRESS:PORT", where the port may be *.
  /// Returns the endpoint to connect to. Throws Error if it is taken.
  std::string Bind(const std::string& endpoint);
};

/// Waits for several sockets at once.
class SINGA_API BasePoller {
 public:
  virtual ~BasePoller() = default;

  /// The socket must stay where it is for as long as this lives.
  virtual void Add(Socket& socket) = 0;
  /// A socket that has a message, or null once `timeout` has passed.
  virtual Socket* Wait(std::chrono::milliseconds timeout) = 0;
};

/// Where several sockets have messages, they take turns.
class SINGA_API Poller final : public BasePoller {
 public:
  Poller();
  ~Poller() override;

  void Add(Socket& socket) override;
  Socket* Wait(std::chrono::milliseconds timeout) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace singa
