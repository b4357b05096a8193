#include <array>

#include "comm/wire_header.h"
#include "comm/zeromq/state.h"
#include "core/check.h"
#include "core/system/thread_sanitizer.h"

namespace singa {
namespace {

/// Room for the handshake, and for what CURVE adds to a frame.
constexpr size_t kFrameOverhead = 1024;

std::string RoutingId(const Address& address, Channel channel) {
  return fmt::format("{}/{}/{}/{}", static_cast<int>(address.flag), address.group, address.id,
                     static_cast<int>(channel));
}

}  // namespace

KeyPair KeyPair::Generate() {
  std::array<char, 41> public_key{};
  std::array<char, 41> secret_key{};
  Require<Error>(zmq_curve_keypair(public_key.data(), secret_key.data()) == 0,
                 "this machine's ZeroMQ was built without CURVE, and so cannot encrypt");
  return {public_key.data(), secret_key.data()};
}

Socket::Socket(bool routes, const SocketOptions& options) : state_(std::make_unique<State>()) {
  State& s = *state_;
  s.routes = routes;
  s.options = options;
  comm::Doing("open a socket", [&] {
    s.socket = {s.context->zmq(), routes ? zmq::socket_type::router : zmq::socket_type::dealer};
    s.socket.set(zmq::sockopt::linger, 100);
    s.socket.set(zmq::sockopt::sndhwm, options.queue_length);
    s.socket.set(zmq::sockopt::rcvhwm, options.queue_length);
    s.socket.set(zmq::sockopt::maxmsgsize,
                 static_cast<int64_t>(options.max_frame_bytes + kFrameOverhead));
    if (options.keys) s.socket.set(zmq::sockopt::curve_secretkey, options.keys->secret_key);
  });
}

Socket::Socket(Socket&&) noexcept = default;
Socket& Socket::operator=(Socket&&) noexcept = default;
Socket::~Socket() = default;

size_t Socket::refused() const { return state_->refused; }

bool Socket::Send(Msg msg) {
  State& s = *state_;
  const comm::WireHeader header = comm::HeaderOf(msg);
  std::vector<zmq::message_t>& frames = msg.frames().all;
  for (const zmq::message_t& frame : frames) {
    Require(frame.size() <= s.options.max_frame_bytes,
            "a frame of {} bytes is over the socket's limit of {}; send it in parts", frame.size(),
            s.options.max_frame_bytes);
  }
  frames.emplace(frames.begin(), &header, sizeof(header));
  // ZeroMQ passes a frame of that size between threads by its address.
  thread_sanitizer::Sending(frames.front().data());
  if (s.routes) frames.emplace(frames.begin(), RoutingId(msg.dst(), msg.channel()));
  // ZeroMQ takes or refuses a whole message at its first frame.
  for (zmq::message_t& frame : frames) {
    const auto flags =
        zmq::send_flags::dontwait |
        (&frame == &frames.back() ? zmq::send_flags::none : zmq::send_flags::sndmore);
    const bool sent = comm::Doing("send a message", [&] {
      try {
        return s.socket.send(frame, flags).has_value();
      } catch (const zmq::error_t& error) {
        if (error.num() != EHOSTUNREACH) throw;
        return false;
      }
    });
    if (!sent) return false;
  }
  return true;
}

std::optional<Msg> Socket::ReceiveWaiting() {
  State& s = *state_;
  const size_t leading = s.routes ? 2 : 1;
  std::vector<zmq::message_t> frames =
      comm::ReceiveFrames(s.socket, zmq::recv_flags::dontwait, leading + Msg::kMaxFrames + 1);
  if (frames.empty()) return std::nullopt;
  std::optional<Msg> msg =
      frames.size() < leading
          ? std::nullopt
          : comm::ReadHeader(frames[leading - 1].to_string_view(), frames.size() - leading);
  if (!msg) {
    ++s.refused;
    return std::nullopt;
  }
  thread_sanitizer::Received(frames[leading - 1].data());
  frames.erase(frames.begin(), frames.begin() + static_cast<ptrdiff_t>(leading));
  msg->frames().all = std::move(frames);
  return msg;
}

std::optional<Msg> Socket::Receive(std::chrono::milliseconds timeout) {
  const auto deadline = comm::DeadlineAfter(timeout);
  zmq::pollitem_t item{state_->socket.handle(), 0, ZMQ_POLLIN, 0};
  for (;;) {
    std::optional<Msg> msg = comm::Doing("receive a message", [&] { return ReceiveWaiting(); });
    if (msg || std::chrono::steady_clock::now() >= deadline) return msg;
    comm::Poll({&item, 1}, deadline);
  }
}

Dealer::Dealer(const Address& address, Channel channel, const SocketOptions& options)
    : Dealer(options) {
  state().socket.set(zmq::sockopt::routing_id, RoutingId(address, channel));
}

void Dealer::Connect(const std::string& endpoint, const std::string& router_key) {
  const std::optional<KeyPair>& keys = state().options.keys;
  Require(keys.has_value() != router_key.empty(),
          "cannot connect to {}: encryption needs both the dealer's keys and the router's",
          endpoint);
  comm::Doing<InputError>("connect to " + endpoint, [&] {
    zmq::socket_t& socket = state().socket;
    if (keys) {
      socket.set(zmq::sockopt::curve_publickey, keys->public_key);
      socket.set(zmq::sockopt::curve_serverkey, router_key);
    }
    socket.connect(endpoint);
  });
}

Router::Router(const SocketOptions& options, const std::vector<std::string>& dealer_keys)
    : Socket(true, options) {
  Require(options.keys || dealer_keys.empty(), "a router needs keys of its own to check others'");
  comm::Doing("open a socket", [&] {
    State& s = state();
    s.socket.set(zmq::sockopt::router_mandatory, true);
    s.socket.set(zmq::sockopt::router_handover, true);
    if (!options.keys) return;
    s.domain = s.context->OpenDomain(dealer_keys);
    s.socket.set(zmq::sockopt::curve_server, true);
    s.socket.set(zmq::sockopt::zap_domain, s.domain);
    // Refuses everyone should the guard be gone. Only draft headers name the option.
    s.socket.set(zmq::sockopt::integral_option<93, int, true>{}, true);
  });
}

std::string Router::Bind(const std::string& endpoint) {
  return comm::Doing("listen at " + endpoint, [&] {
    state().socket.bind(endpoint);
    return state().socket.get(zmq::sockopt::last_endpoint);
  });
}

}  // namespace singa
