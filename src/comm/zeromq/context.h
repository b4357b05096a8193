#pragma once

#include <zmq.hpp>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace singa::comm {

/// The one ZeroMQ context of all singa's sockets in a process, which lives as long as any of them.
/// It also answers ZeroMQ's questions about who may connect. Any thread may use it.
class Context {
 public:
  static std::shared_ptr<Context> Get();

  Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  zmq::context_t& zmq() { return context_; }

  /// Returns a ZAP domain that admits these public keys and no others.
  std::string OpenDomain(const std::vector<std::string>& keys);
  void CloseDomain(const std::string& domain);

 private:
  void Guard(zmq::socket_t requests);
  bool Admits(const std::string& domain, const zmq::message_t& key);

  zmq::context_t context_;

  std::mutex mutex_;  // Guards what follows.
  std::map<std::string, std::vector<std::string>> domains_;
  size_t domains_made_ = 0;
  std::thread guard_;
};

/// Repeats a call of ZeroMQ's that a signal has interrupted.
template <typename Call>
decltype(auto) Uninterrupted(const Call& call) {
  for (;;) {
    try {
      return call();
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) throw;
    }
  }
}

/// Takes all the frames of the next message, of which it keeps at most `limit`. None if `flags` say
/// not to wait and there is no message.
std::vector<zmq::message_t> ReceiveFrames(zmq::socket_t& socket, zmq::recv_flags flags,
                                          size_t limit);

}  // namespace singa::comm
