#pragma once

// The forms that all displays of progress share.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <string>

namespace singa {

inline constexpr std::chrono::milliseconds kTimeBetweenBars{100};

/// Returns a line such as "[###---] 3/6  loss 0.4" that fits so many columns. Two spaces separate
/// the figures. The bar leaves room for the `longest` that they become, so that it does not jitter.
inline std::string FormatBar(double share, const std::string& figures, size_t longest,
                             int columns) {
  const int width = std::max(columns - 1, 0);
  const int cells =
      std::clamp(width - 3 - static_cast<int>(std::max(longest, figures.size())), 0, 40);
  const int filled = share > 0 ? static_cast<int>(cells * std::min(share, 1.0)) : 0;
  std::string line =
      (cells > 0 ? fmt::format("[{:#<{}}{:-<{}}] ", "", filled, "", cells - filled) : "") + figures;
  if (std::ssize(line) > width)  // Without half a figure.
    line.resize(std::min<size_t>(line.rfind("  ", width), width));
  return line;
}

inline std::string FormatNotice(const std::string& notice) { return "singa: note: " + notice; }

}  // namespace singa
