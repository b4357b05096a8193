#include "comm/zeromq/context.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/system/resource_limits.h"

namespace singa::comm {
namespace {

/// The frames of a ZAP request for CURVE.
enum Field : uint8_t { kVersion, kRequest, kDomain, kHost, kIdentity, kMechanism, kKey, kFields };

constexpr size_t kKeyBytes = 32;

}  // namespace

std::shared_ptr<Context> Context::Get() {
  static std::mutex mutex;
  static std::weak_ptr<Context> current;
  static pid_t owner = 0;
  const std::scoped_lock lock(mutex);
  // A child after fork has none of the threads of its parent's context.
  if (owner != getpid()) current.reset();
  owner = getpid();
  std::shared_ptr<Context> context = current.lock();
  if (!context) current = context = std::make_shared<Context>();
  return context;
}

Context::Context() {
  Require<Error>(zmq::version() >= std::tuple(4, 3, 3),
                 "singa needs ZeroMQ 4.3.3 or later, as earlier ones can be attacked before a peer "
                 "is authenticated");
  constexpr size_t kThreadStackBytes = size_t{32} << 20;
  RequireAddressSpace(kThreadStackBytes, "ZeroMQ's threads");
  context_.set(zmq::ctxopt::max_sockets, std::min(16384, context_.get(zmq::ctxopt::socket_limit)));
}

Context::~Context() {
  context_.shutdown();
  if (guard_.joinable()) guard_.join();
}

std::string Context::OpenDomain(const std::vector<std::string>& keys) {
  const std::scoped_lock lock(mutex_);
  if (!guard_.joinable()) {
    // Bound before any listener is: without it, ZeroMQ would admit every client.
    zmq::socket_t requests(context_, zmq::socket_type::rep);
    requests.set(zmq::sockopt::linger, 0);
    requests.bind("inproc://zeromq.zap.01");
    guard_ = std::thread(&Context::Guard, this, std::move(requests));
  }
  std::string domain = fmt::format("singa{}", ++domains_made_);
  domains_[domain] = keys;
  return domain;
}

void Context::CloseDomain(const std::string& domain) {
  const std::scoped_lock lock(mutex_);
  domains_.erase(domain);
}

bool Context::Admits(const std::string& domain, const zmq::message_t& key) {
  if (key.size() != kKeyBytes) return false;
  std::array<char, kKeyBytes * 5 / 4 + 1> text{};
  zmq_z85_encode(text.data(), key.data<uint8_t>(), key.size());
  const std::scoped_lock lock(mutex_);
  const auto found = domains_.find(domain);
  return found != domains_.end() && std::ranges::count(found->second, text.data()) > 0;
}

void Context::Guard(zmq::socket_t requests) {
  try {
    for (;;) {
      std::vector<zmq::message_t> request = ReceiveFrames(requests, zmq::recv_flags::none, kFields);
      request.resize(kFields);
      const bool admitted = request[kMechanism].to_string_view() == "CURVE" &&
                            Admits(request[kDomain].to_string(), request[kKey]);
      const std::array<std::string_view, 6> reply = {
          "1.0", request[kRequest].to_string_view(), admitted ? "200" : "400", "", "", ""};
      for (const std::string_view& frame : reply) {
        const auto flags =
            &frame == &reply.back() ? zmq::send_flags::none : zmq::send_flags::sndmore;
        Uninterrupted([&] { return requests.send(zmq::buffer(frame), flags); });
      }
    }
  } catch (const zmq::error_t&) {  // NOLINT(bugprone-empty-catch): the context is shutting down.
  }
}

std::vector<zmq::message_t> ReceiveFrames(zmq::socket_t& socket, zmq::recv_flags flags,
                                          size_t limit) {
  std::vector<zmq::message_t> frames;
  for (bool more = true; more;) {
    zmq::message_t frame;
    if (!Uninterrupted([&] { return socket.recv(frame, flags); })) break;
    more = frame.more();
    if (frames.size() < limit) frames.push_back(std::move(frame));
  }
  return frames;
}

}  // namespace singa::comm
