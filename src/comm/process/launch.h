#pragma once

#include <cstdint>
#include <string>

#include "io/file.h"

namespace singa::comm {

/// How this process came to be one of a job's.
struct Launch {
  enum class Kind : uint8_t { kAlone, kSupervisor, kMpirun, kSrun };
  enum class Mpi : uint8_t { kNone, kOpenMpi, kMpich };

  Kind kind = Kind::kAlone;
  int process = 0;
  int processes = 1;
  /// The same in all of them, and another in each launch. It is fit for a file name.
  std::string id = {};
  /// Only from the supervisor: how often it has started the job before, and a private folder.
  int attempt = 0;
  io::Path folder = {};
  Mpi mpi = Mpi::kNone;      ///< The family of MPI that the launcher can start.
  bool one_machine = false;  ///< Whether it says that all the processes are on this one.

  /// From the variables of Open MPI's mpirun, MPICH's or else srun, unless SINGA_LAUNCHER is
  /// "none". A launch of one process counts as none, and so does a command in the shell of `srun
  /// --pty`. Throws InputError if they make no sense.
  static Launch Detect();

  /// Whether a launcher has fixed the number of processes.
  bool external() const { return kind == Kind::kMpirun || kind == Kind::kSrun; }
  /// "mpirun" or "srun".
  const char* launcher() const { return kind == Kind::kMpirun ? "mpirun" : "srun"; }
};

}  // namespace singa::comm
