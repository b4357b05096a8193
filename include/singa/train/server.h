#pragma once

#include <memory>

#include "singa/comm/socket.h"
#include "singa/core/export.h"

namespace singa {

struct ServerSetup;

/// Owns a share of a job's parameters with their updater's state, and answers the workers' Put, Get
/// and Update. It adds up the gradients of a group in the order of its workers, and applies each
/// group's when it is whole. It computes on the CPU. For one thread. A Driver starts the servers
/// that a job asks for.
class SINGA_API Server {
 public:
  Server(int group_id, int server_id);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  /// Serves until all its workers have finished. Throws PeerError if they keep it waiting.
  void Run();

  int group_id() const { return address_.group; }
  int server_id() const { return address_.id; }

  // Internal.
  /// Comes first. `socket` is this server's to its stub.
  void Setup(const ServerSetup& setup, Dealer socket);

 private:
  class State;

  Address address_;
  std::unique_ptr<State> state_;
};

}  // namespace singa
