#include "comm/process/launch.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <charconv>
#include <vector>

#include "core/check.h"
#include "core/system/module_path.h"
#include "io/checksum.h"

namespace singa::comm {
namespace {

int NumberIn(const char* variable) {
  const std::string text = Environment(variable);
  int number = -1;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  Require(number >= 0 && end == text.data() + text.size(),
          "the launcher's {} is \"{}\", and should be a number", variable, text);
  return number;
}

/// The variables by which one launcher describes a launch.
struct Variables {
  const char *rank, *size;
  std::vector<const char*> identity;
};

/// Launchers nest and pass their variables on, so all the values come from one family.
Launch Read(Launch::Kind kind, const Variables& variables, Launch::Mpi mpi, bool one_machine,
            const std::string& name = "") {
  Launch launch{kind, NumberIn(variables.rank), NumberIn(variables.size)};
  Require(launch.process < launch.processes, "the launcher's {} is {}, but its {} is only {}",
          variables.rank, launch.process, variables.size, launch.processes);
  io::Checksum id;
  for (const char* variable : variables.identity) id.Add(Environment(variable));
  launch.id = id.Add(name).ToString();
  launch.mpi = mpi;
  launch.one_machine = one_machine;
  return launch.processes > 1 ? launch : Launch();
}

/// MPICH's launcher names a launch only when it is asked, on the socket that it gives each rank.
std::string AskPmiForName() {
  if (Environment("PMI_FD").empty()) return "";
  constexpr std::string_view kQuestion = "cmd=get_my_kvsname\n";
  constexpr int kPatienceMs = 10000;
  pollfd launcher{NumberIn("PMI_FD"), POLLIN, 0};
  std::string answer;
  if (send(launcher.fd, kQuestion.data(), kQuestion.size(), MSG_NOSIGNAL) < 0) return answer;
  for (char byte = 0;
       byte != '\n' && poll(&launcher, 1, kPatienceMs) > 0 && recv(launcher.fd, &byte, 1, 0) == 1;)
    answer += byte;
  return answer;
}

/// The shell of `srun --pty` is the only task with a terminal, and the others do not run what is
/// typed there. A further srun from that shell passes SLURM_PTY_PORT on, to tasks without one.
bool IsInInteractiveShell() {
  const std::string task = Environment("SLURM_TASK_PID");
  std::error_code unknown;
  const io::Path input = std::filesystem::read_symlink(fmt::format("/proc/{}/fd/0", task), unknown);
  return !Environment("SLURM_PTY_PORT").empty() && task != std::to_string(getpid()) &&
         Environment("SLURM_PROCID") == "0" && (unknown || input.parent_path() == "/dev/pts");
}

}  // namespace

Launch Launch::Detect() {
  const std::string wish = Environment("SINGA_LAUNCHER");
  Require(wish.empty() || wish == "none", "SINGA_LAUNCHER is \"{}\"; it can only be \"none\"",
          wish);
  if (wish == "none") return {};
  if (const std::string size = Environment("OMPI_COMM_WORLD_SIZE"); !size.empty()) {
    return Read(Kind::kMpirun,
                {"OMPI_COMM_WORLD_RANK",
                 "OMPI_COMM_WORLD_SIZE",
                 {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
                Mpi::kOpenMpi, Environment("OMPI_COMM_WORLD_LOCAL_SIZE") == size);
  }
  // srun --mpi=pmi2 sets these too, with a PMI_JOBID.
  if (const std::string size = Environment("PMI_SIZE");
      !size.empty() && Environment("PMI_JOBID").empty()) {
    static const std::string name = AskPmiForName();  // MPI takes the socket over.
    return Read(Kind::kMpirun, {"PMI_RANK", "PMI_SIZE", {}}, Mpi::kMpich,
                Environment("MPI_LOCALNRANKS") == size, name);
  }
  // A batch script has SLURM_NTASKS without srun, but only a step has this.
  if (!Environment("SLURM_STEP_NUM_TASKS").empty()) {
    if (IsInInteractiveShell()) return {};
    const Mpi pmi = Environment("PMI_SIZE").empty() ? Mpi::kNone : Mpi::kMpich;
    return Read(Kind::kSrun,
                {"SLURM_PROCID",
                 "SLURM_STEP_NUM_TASKS",
                 {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"}},
                Environment("PMIX_RANK").empty() ? pmi : Mpi::kOpenMpi,
                Environment("SLURM_STEP_NUM_NODES") == "1");
  }
  if (!Environment("PMI_SIZE").empty())
    return Read(Kind::kMpirun, {"PMI_RANK", "PMI_SIZE", {"PMI_JOBID"}}, Mpi::kMpich, false);
  return {};
}

}  // namespace singa::comm
