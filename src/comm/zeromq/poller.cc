#include <algorithm>

#include "comm/zeromq/state.h"

namespace singa {

std::chrono::steady_clock::time_point comm::DeadlineAfter(std::chrono::milliseconds timeout) {
  const auto now = std::chrono::steady_clock::now();
  const auto longest = std::chrono::floor<std::chrono::milliseconds>(
      std::chrono::steady_clock::time_point::max() - now);
  return now + std::clamp(timeout, std::chrono::milliseconds::zero(), longest);
}

bool comm::Poll(std::span<zmq::pollitem_t> items, std::chrono::steady_clock::time_point deadline) {
  return Doing("wait for a message", [&] {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    return zmq::poll(items.data(), items.size(), std::max(left, {})) > 0;
  });
}

struct Poller::State {
  std::vector<Socket*> sockets;
  std::vector<zmq::pollitem_t> items;
  size_t last = 0;
};

Poller::Poller() : state_(std::make_unique<State>()) {}
Poller::~Poller() = default;

void Poller::Add(Socket& socket) {
  state_->sockets.push_back(&socket);
  state_->items.push_back({socket.state().socket.handle(), 0, ZMQ_POLLIN, 0});
}

Socket* Poller::Wait(std::chrono::milliseconds timeout) {
  State& s = *state_;
  if (!comm::Poll(s.items, comm::DeadlineAfter(timeout))) return nullptr;
  do {
    s.last = (s.last + 1) % s.items.size();
  } while (s.items[s.last].revents == 0);
  return s.sockets[s.last];
}

}  // namespace singa
