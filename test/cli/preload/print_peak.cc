// Preloaded into a process, to print the most memory that it has had as it ends. What wait4 tells a
// test may be the peak of the test's own program.

#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <string>

namespace {

[[gnu::destructor]] void PrintPeak() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) dprintf(STDERR_FILENO, "%s\n", line.c_str());
  }
}

}  // namespace
