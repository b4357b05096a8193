#include "comm/process/launch.h"

#include <charconv>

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

/// Launchers nest and pass their variables on, so all the values come from one family.
Launch Read(Launch::Kind kind, const char* rank, const char* size,
            std::initializer_list<const char*> identity) {
  Launch launch{kind, NumberIn(rank), NumberIn(size)};
  Require(launch.process < launch.processes, "the launcher's {} is {}, but its {} is only {}", rank,
          launch.process, size, launch.processes);
  io::Checksum id;
  for (const char* variable : identity) id.Add(Environment(variable));
  launch.id = id.ToString();
  return launch.processes > 1 ? launch : Launch();
}

}  // namespace

Launch Launch::Detect() {
  const std::string wish = Environment("SINGA_LAUNCHER");
  Require(wish.empty() || wish == "none", "SINGA_LAUNCHER is \"{}\"; it can only be \"none\"",
          wish);
  if (wish == "none") return {};
  if (!Environment("OMPI_COMM_WORLD_SIZE").empty()) {
    return Read(Kind::kMpirun, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"});
  }
  // A batch script has SLURM_NTASKS without srun, but only a step has this.
  if (!Environment("SLURM_STEP_NUM_TASKS").empty()) {
    return Read(Kind::kSrun, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
                {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"});
  }
  return {};
}

}  // namespace singa::comm
