#include "core/units.h"

#include <fmt/core.h>

#include <cmath>

namespace singa {

std::string FormatCount(int64_t count) {
  if (count < 1000) return std::to_string(count);
  return fmt::format("{},{:03}", FormatCount(count / 1000), count % 1000);
}

std::string FormatDuration(std::chrono::duration<double> duration) {
  const int64_t seconds = std::llround(duration.count());
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m {:02}s", seconds / 60, seconds % 60);
  return fmt::format("{}h {:02}m", seconds / 3600, seconds / 60 % 60);
}

}  // namespace singa
