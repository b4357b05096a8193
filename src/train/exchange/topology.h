#pragma once

#include <string>
#include <vector>

#include "singa/comm/msg.h"

namespace singa {

/// The workers and servers of a job, and the process that each is a thread of. Worker 0.0, which
/// writes the run folder, is in process 0.
struct Topology {
  int groups = 1;
  int workers = 1;        ///< In each group.
  int server_groups = 0;  ///< None with all-reduce.
  int servers = 0;        ///< In each server group.
  int processes = 1;
  /// Group by group.
  std::vector<int> worker_process = {0};
  std::vector<int> server_process = {};
  /// Whether the groups of one process and one server group compute on the same values.
  bool shares_values = false;

  bool lone() const { return groups * workers == 1 && !has_servers(); }
  bool has_servers() const { return server_groups > 0; }
  int ServerGroupOf(int group) const { return group * server_groups / groups; }

  /// -1 if the job has no such worker or server.
  int ProcessOf(const Address& address) const;
  std::vector<Address> WorkersOf(int group) const;
  std::vector<Address> In(int process, Entity kind) const;

  /// As in "process 1 (worker 0.1, server 0.1)".
  std::string NameOf(int process) const;
  /// As in "2 workers in 2 processes, by all-reduce". Empty for a lone worker.
  std::string ToString() const;
};

}  // namespace singa
