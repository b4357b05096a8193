#include "core/peak_memory.h"

#include <fstream>

namespace singa {

// Not from getrusage, whose peak may be that of the program that started this one.
size_t PeakRssBytes() {
  std::ifstream status("/proc/self/status");
  status.imbue(std::locale::classic());
  size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

size_t PeakBytesOf(const Device& device) {
  const auto* const pool = dynamic_cast<const CachingMemPool*>(&device.pool());
  return pool != nullptr ? pool->stats().peak : 0;
}

}  // namespace singa
