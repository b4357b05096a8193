#pragma once

// What the public classes keep from their users' sight.

#include "comm/zeromq/context.h"
#include "singa/comm/socket.h"
#include "singa/core/error.h"

namespace singa {

struct Msg::Frames {
  std::vector<zmq::message_t> all;
};

struct Socket::State {
  std::shared_ptr<comm::Context> context = comm::Context::Get();
  zmq::socket_t socket;
  SocketOptions options;
  bool routes = false;
  std::string domain;  ///< That of a router with keys.
  size_t refused = 0;

  ~State() {
    if (!domain.empty()) context->CloseDomain(domain);
  }
};

namespace comm {

/// Runs calls of ZeroMQ's, and turns its failure into an Error that says what was being done.
template <typename Exception = Error, typename Work>
decltype(auto) Doing(std::string_view what, const Work& work) {
  try {
    return Uninterrupted(work);
  } catch (const zmq::error_t& error) {
    throw Exception("cannot " + std::string(what) + ": " + error.what());
  }
}

/// When `timeout` from now will have passed, or the clock's last moment if that is sooner.
std::chrono::steady_clock::time_point DeadlineAfter(std::chrono::milliseconds timeout);

/// Waits until one of the items is ready. False once `deadline` has passed.
bool Poll(std::span<zmq::pollitem_t> items, std::chrono::steady_clock::time_point deadline);

}  // namespace comm
}  // namespace singa
