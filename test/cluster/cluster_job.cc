#include "cluster/cluster_job.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <deque>

#include "io/formats/safetensors.h"

namespace singa::test {

ClusterJob::ClusterJob()
    : temporary_(fs::absolute("tmp")), temporary_variable_("TMPDIR", temporary_.c_str()) {
  fs::create_directory(temporary_);
  Edit("train_steps: 20", "train_steps: 10");
  Edit("type: kAdam", "type: kSGD momentum: 0.9 weight_decay: 0.01 clip_norm: 2");
  Edit("batchsize: 8", "batchsize: 10");
}

void ClusterJob::TearDown() {
  EXPECT_EQ(Leftovers(), std::vector<pid_t>());
  for (const std::string& name : NamesIn(temporary_))
    EXPECT_FALSE(name.starts_with("singa")) << name;
}

Strings ClusterJob::Words(const std::string& folder, const std::string& cluster,
                          const std::string& more) {
  Strings words = Split(fmt::format("train job.conf --threads 1 --out {} {}", folder, more), ' ');
  std::erase(words, "");
  for (const std::string& field : Split(cluster, ' '))
    words.insert(words.end(), {"--set", "cluster." + field});
  return words;
}

Outcome ClusterJob::Cli(const std::string& folder, const std::string& cluster,
                        const std::string& more, const Launch& launch) {
  return Command(Words(folder, cluster, more), launch).Finish();
}

std::vector<Outcome> ClusterJob::Srun(int tasks, int started, const Strings& words) {
  static int step = 0;
  ++step;
  std::deque<Command> commands;
  for (int task = 0; task < started; ++task) {
    commands.emplace_back(words, Launch{{fmt::format("SLURM_PROCID={}", task),
                                         fmt::format("SLURM_STEP_NUM_TASKS={}", tasks),
                                         "SLURM_JOB_ID=1", fmt::format("SLURM_STEP_ID={}", step)}});
  }
  std::vector<Outcome> outcomes(started);
  std::ranges::transform(commands, outcomes.begin(), &Command::Finish);
  return outcomes;
}

Launch ClusterJob::Mpirun(int ranks, const Strings& environment) {
  // Otherwise Open MPI looks for X displays as it starts, which can wait for a name server.
  // It also leaks, from components that are unloaded before a sanitizer could name them.
  Strings variables = {"HWLOC_COMPONENTS=-gl", "LSAN_OPTIONS=detect_leaks=0"};
  variables.insert(variables.end(), environment.begin(), environment.end());
  return {
      .environment = variables,
      .launcher = Split(
          fmt::format(
              "{} -n {} --quiet --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 "
              "--mca btl self,vader --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0",
              SINGA_MPIRUN, ranks),
          ' ')};
}

bool ClusterJob::HasMpi() { return fs::exists(SINGA_MPIRUN); }

double ClusterJob::Drift(const std::string& folder, const Strings& overrides) {
  Strings untrained = overrides;
  untrained.emplace_back("train_steps=0");
  if (!fs::exists("one"))
    Driver(Read(overrides), {.name = "cpu", .threads = 1}).Train({.folder = "one"});
  if (!fs::exists("first"))
    Driver(Read(untrained), {.name = "cpu", .threads = 1}).Train({.folder = "first"});
  const auto distance = [](const std::string& from, bool statistics) {
    const io::TensorFile one = io::ReadTensors("one/model.safetensors");
    double sum = 0;
    for (const auto& [name, tensor] : io::ReadTensors(from + "/model.safetensors").tensors) {
      if ((name.find("running") != std::string::npos) != statistics) continue;
      const std::vector<float> a = tensor.ToFloats();
      const std::vector<float> b = one.tensors.at(name).ToFloats();
      for (size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b[i], 2);
    }
    return std::sqrt(sum);
  };
  return std::max(distance(folder, false) / distance("first", false),
                  distance(folder, true) / std::max(distance("first", true), 1e-30));
}

std::vector<pid_t> ClusterJob::Leftovers() {
  std::vector<pid_t> ids;
  for (const std::string& name : NamesIn("/proc")) {
    std::error_code ignored;
    if (std::isdigit(name.front()) != 0 && std::stoi(name) != getpid() &&
        fs::read_symlink("/proc/" + name + "/cwd", ignored) == fs::current_path()) {
      ids.push_back(std::stoi(name));
    }
  }
  return ids;
}

testing::AssertionResult Ended(const Outcome& outcome, int status, const Strings& parts) {
  if (outcome.status == status) return Says(outcome.err, parts);
  return testing::AssertionFailure()
         << "status " << outcome.status << " after <" << outcome.err << ">";
}

}  // namespace singa::test
