#include "core/system/peak_memory.h"

#include <fstream>

namespace singa {

namespace {

size_t StatusBytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  status.imbue(std::locale::classic());
  size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == key) status >> kibibytes;
  }
  return kibibytes * 1024;
}

}  // namespace

// Not from getrusage, whose peak may be that of the program that started this one.
size_t PeakRssBytes() { return StatusBytes("VmHWM:"); }
size_t OwnRssBytes() { return StatusBytes("RssAnon:") + StatusBytes("RssShmem:"); }
size_t MappedRssBytes() { return StatusBytes("RssFile:"); }

size_t PeakBytesOf(const Device& device) {
  const auto* const pool = dynamic_cast<const CachingMemPool*>(&device.pool());
  return pool != nullptr ? pool->stats().peak : 0;
}

}  // namespace singa
