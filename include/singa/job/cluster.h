#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "singa/core/export.h"

namespace singa {

/// How a job may spread beyond the calling thread. By default all its workers and servers are
/// threads of this process, whatever processes the job asks for.
struct ClusterOptions {
  /// Replaces the job's nworkers_per_group, unless it is 0. Those workers are threads of one
  /// process, unless the job says nworkers_per_procs or a launcher has started several.
  int workers = 0;
  /// Lets singa start the job's processes on this machine, watch them, and start them again from
  /// the last checkpoint if one fails. They run this program, such as "/proc/self/exe", which must
  /// call RunIfSupervised. Callbacks are still called in this process.
  std::filesystem::path program = {};
  /// Makes this process one of the job's if mpirun or srun has started several. They must all make
  /// the same call, and only the first has its callbacks called.
  bool join_launcher = false;
  /// A failure is thrown once all the job's threads have ended. If one has not within the job's
  /// timeout_seconds, or under a launcher within a second, this hears of the failure, and may end
  /// the process. It may be empty.
  std::function<void(const std::string&)> on_hang = {};
  /// Starts a job even if it needs more memory than its machine or container has, as where there is
  /// swap space. Otherwise that is an OutOfMemoryError, before anything is written.
  bool overcommit = false;
};

/// For the start of main, once any layers are registered. In a process that singa has started, it
/// does that process's part of the job and returns the status to exit with; should the supervisor
/// die, it ends the process. In any other it returns nothing, at once.
SINGA_API std::optional<int> RunIfSupervised();

}  // namespace singa
