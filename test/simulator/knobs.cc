#include "simulator/knobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

namespace singa::simulator {
namespace {

std::string_view Text(const char* name) {
  const char* text = std::getenv(name);
  return text == nullptr ? "" : text;
}

[[noreturn]] void Reject(const char* name, std::string_view expected) {
  fmt::print(stderr, "simulated GPU: {} is \"{}\", but must be {}\n", name, Text(name), expected);
  std::abort();
}

int Number(const char* name, int least, int fallback) {
  const std::string_view text = Text(name);
  if (text.empty()) return fallback;
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < least) {
    Reject(name, fmt::format("a whole number of at least {}", least));
  }
  return value;
}

/// `choices` are in the enumeration's order, and the first is the default.
template <typename Enum>
Enum Choice(const char* name, std::initializer_list<std::string_view> choices) {
  const std::string_view text = Text(name);
  if (text.empty()) return Enum{};
  const auto* found = std::ranges::find(choices, text);
  if (found == choices.end()) Reject(name, fmt::format("one of {}", fmt::join(choices, ", ")));
  return static_cast<Enum>(found - choices.begin());
}

}  // namespace

Fault InjectedFault() {
  return Choice<Fault>("SINGA_SIMULATOR_FAULT",
                       {"none", "no_driver", "old_driver", "no_capture", "no_heuristics",
                        "wrong_gemm", "crash_convolution", "racy_engines", "lossy_relu",
                        "ignored_beta", "refused_convolution", "no_nccl", "idle"});
}

Schedule ChosenSchedule() {
  return Choice<Schedule>("SINGA_SIMULATOR_SCHEDULE", {"mixed", "late", "eager"});
}

int Capability() { return Number("SINGA_SIMULATOR_CAPABILITY", 10, 90); }

int GpuCount() { return Number("SINGA_SIMULATOR_GPUS", 0, 2); }

int SumsBeforeNetworkFails() { return Number("SINGA_SIMULATOR_NETWORK_FAILS_AFTER", 0, INT_MAX); }

int MultiprocessorCount() { return Number("SINGA_SIMULATOR_MULTIPROCESSORS", 1, 3); }

size_t MemorySize() {
  return static_cast<size_t>(Number("SINGA_SIMULATOR_MEMORY_MB", 0, 80 * 1024)) << 20;
}

}  // namespace singa::simulator
