#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string_view>
#include <system_error>
#include <thread>

#include "cli/format.h"
#include "cli/parser.h"
#include "cli/printable_streams.h"
#include "cli/terminal.h"
#include "singa/core/logging.h"

namespace singa::cli {
namespace {

int Complain(const char* message, int status) {
  std::fprintf(stderr, "singa: error: %s\n", message);
  return status;
}

/// With up to two ranks, Open MPI binds each to one core, which suits programs without threads.
/// Unless the user has asked for a placement, this takes all the cores of the cpuset.
void UndoDefaultBinding() {
  bool bound = false;
  bool few = false;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("OMPI_MCA_hwloc_") || variable.starts_with("OMPI_MCA_orte_rankfile") ||
        (variable.starts_with("OMPI_MCA_rmaps_") &&
         !variable.starts_with("OMPI_MCA_rmaps_base_oversubscribe")))
      return;
    bound = bound || variable == "OMPI_MCA_orte_bound_at_launch=1";
    few = few || variable == "OMPI_COMM_WORLD_SIZE=1" || variable == "OMPI_COMM_WORLD_SIZE=2";
  }
  if (!bound || !few) return;
  cpu_set_t cores{};
  for (int core = 0; core < CPU_SETSIZE; ++core) CPU_SET(core, &cores);
  sched_setaffinity(0, sizeof(cores), &cores);
}

Arguments Defaults() {
  Arguments arguments;
  arguments.device.on_notice = PrintNotice;
  arguments.cluster.on_hang = [](const std::string& failure) {
    std::_Exit(Complain(failure.c_str(), kExitFailed));
  };
  return arguments;
}

}  // namespace
}  // namespace singa::cli

int main(int argc, char** argv) {
  namespace cli = singa::cli;
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, a child's exit status is thrown away.
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error like a full disk.
  // Each thread's own heap would reserve 64 MiB of what `ulimit -v` allows.
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
    mallopt(M_ARENA_MAX, 1);
  // A large cluster has a socket for each process, and a file of each checkpoint for each worker.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 1 << 15));
    setrlimit(RLIMIT_NOFILE, &files);
  }
  cli::UndoDefaultBinding();
  try {
    singa::SetLogging(singa::LogTo::kRunFolder);
    cli::MakeStreamsPrintable();
    singa::ObserveDownloads(singa::ShowDownloadsOn(cli::StderrDisplay()));
    singa::ObserveData(singa::ShowDataChecksOn(cli::StderrDisplay()));
    if (const std::optional<int> status = singa::RunIfSupervised()) return *status;
    const int status = cli::RunCommandLine(argc, argv, cli::Defaults());
    if (!cli::FinishOutput()) return cli::Complain("cannot write the output", cli::kExitFailed);
    return status;
  } catch (const singa::InputError& error) {
    return cli::Complain(error.what(), cli::kExitBadInput);
  } catch (const singa::RelayedError& error) {
    // The process that it happened in says so, and a launcher would kill it once this one has left.
    std::this_thread::sleep_for(std::chrono::seconds(2));
    return error.bad_input() ? cli::kExitBadInput : cli::kExitFailed;
  } catch (const std::bad_alloc&) {
    return cli::Complain("out of memory", cli::kExitFailed);
  } catch (const std::system_error& error) {
    return cli::Complain(error.code() == std::errc::resource_unavailable_try_again
                             ? "cannot start a thread, for lack of memory or by a limit on "
                               "processes; see ulimit -v and ulimit -u, or lower --threads"
                             : error.what(),
                         cli::kExitFailed);
  } catch (const std::exception& error) {
    return cli::Complain(error.what(), cli::kExitFailed);
  } catch (...) {
    return cli::Complain("a plug-in threw what is no std::exception", cli::kExitFailed);
  }
}
