#pragma once

// How many CPUs and how much memory this process may use.

#include <cstddef>
#include <filesystem>
#include <optional>

namespace singa {

/// What control groups of version 1 or 2 allow a process, as Docker, Kubernetes, Slurm and systemd
/// set them. The strictest of a group and its ancestors counts.
struct ContainerLimits {
  std::optional<int> cpus;  ///< The quota of CPU time, rounded up to whole CPUs.
  std::optional<size_t> memory_bytes;

  /// Reads them from the /proc and /sys that lie under `root`.
  static ContainerLimits Read(const std::filesystem::path& root);
  /// Those that this process had at the first call.
  static const ContainerLimits& OfThisProcess();
};

/// Returns so many cores, or fewer if this process's container has time for only those.
int WithinCpuQuota(int cores);

/// The cores that this thread may run on, but no more than its container has time for.
int AvailableCores();

size_t PhysicalMemoryBytes();
/// That, or the container's limit if it is lower.
size_t UsableMemoryBytes();

/// The limit of `ulimit -v`, if there is one.
std::optional<size_t> AddressSpaceLimit();
/// Throws OutOfMemoryError unless that limit leaves room for `bytes`. Call it before a library that
/// crashes when it cannot map memory, which `user` names.
void RequireAddressSpace(size_t bytes, const char* user);

}  // namespace singa
