#include "simulator/api.h"

#include <cstdio>

namespace singa::simulator {

void Report(const char* call, const std::string& reason) {
  auto& kept = ThisThread().last_reason;
  kept[reason.copy(kept.data(), kept.size() - 1)] = '\0';
  if (reason.empty()) return;
  ++Count().refusals;
  fmt::print(stderr, "simulated GPU: {}: {}\n", call, reason);
}

HostThread& ThisThread() {
  thread_local HostThread thread;
  return thread;
}

uintptr_t NewHandleValue() {
  static uintptr_t last = 0x1000;  // Above the values that name the default streams.
  return last += 16;
}

extern "C" Counters SingaSimulatorCounters() {
  const std::scoped_lock lock(Global<std::mutex>());
  Count().current_device = ThisThread().device;
  return Count();
}

}  // namespace singa::simulator
