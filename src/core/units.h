#pragma once

// Amounts as people read them. The command line has its own copy.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

namespace singa {

/// "421,738"
std::string FormatCount(int64_t count);
/// "12s", "3m 05s" or "2h 14m".
std::string FormatDuration(std::chrono::duration<double> duration);

inline double Mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace singa
