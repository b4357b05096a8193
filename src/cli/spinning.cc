#include "cli/spinning.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

namespace singa::cli {

void RestartWithShortSpins(char** argv) {
  // A tool that preloads itself, as Valgrind does, may not follow into the new program.
  for (const char* variable : {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY", "LD_PRELOAD"}) {
    if (std::getenv(variable) != nullptr) return;
  }
  // The runtime has bound this thread to one core by then, and a new one would see only that.
  for (const char* variable : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}) {
    if (std::getenv(variable) != nullptr) return;
  }
  // The two differ if it was started through the dynamic loader, whose options would be lost.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* const program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  std::error_code error;
  if (program == nullptr || !std::filesystem::equivalent(program, "/proc/self/exe", error)) return;
  // Some tens of microseconds, which covers the gaps between a step's kernels.
  if (setenv("GOMP_SPINCOUNT", "3000", 0) == 0) execv(program, argv);
}

}  // namespace singa::cli
