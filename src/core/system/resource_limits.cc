#include "core/system/resource_limits.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "core/ceil_divide.h"
#include "core/check.h"

namespace singa {
namespace {

using Path = std::filesystem::path;
using Fields = std::vector<std::string>;

/// Each line of a file, split at `separator`. Nothing if the file is missing.
std::vector<Fields> ReadRows(const Path& path, char separator) {
  std::vector<Fields> rows;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream parts(line);
    Fields& row = rows.emplace_back();
    for (std::string field; std::getline(parts, field, separator);) row.push_back(field);
  }
  return rows;
}

/// A word of a file's first line, if it is a number above 0. "max" and -1 stand for no limit.
std::optional<int64_t> ReadLimit(const Path& path, size_t word = 0) {
  const std::vector<Fields> rows = ReadRows(path, ' ');
  if (rows.empty() || rows.front().size() <= word) return std::nullopt;
  const std::string& text = rows.front()[word];
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number > 0 ? std::optional(number) : std::nullopt;
}

bool Lists(const std::string& commas, const std::string& name) {
  return ("," + commas + ",").find("," + name + ",") != std::string::npos;
}

/// The folders of this process's group and of its visible ancestors, in the hierarchy that has
/// `controller`. An empty one means the unified hierarchy of version 2.
std::vector<Path> GroupFolders(const Path& root, const std::string& controller) {
  Path group;
  for (const Fields& row : ReadRows(root / "proc/self/cgroup", ':')) {
    if (row.size() < 3 || !Lists(row[1], controller)) continue;
    group = row[2];
    for (size_t i = 3; i < row.size(); ++i) group += ":" + row[i];  // A name may hold colons.
  }
  std::vector<Path> folders;
  // A row has the part of the hierarchy and its mount point as fields 3 and 4, and ends with the
  // type, the source and the options.
  for (const Fields& row : ReadRows(root / "proc/self/mountinfo", ' ')) {
    if (row.size() < 10) continue;
    const std::string& type = row[row.size() - 3];
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !Lists(row.back(), controller))
      continue;
    const Path below = group.lexically_relative(row[3]);
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / Path(row[4]).relative_path());
    for (const Path& name : below) folders.push_back(folders.back() / name);
  }
  return folders;
}

template <typename Number>
void Tighten(std::optional<Number>& limit, Number other) {
  limit = std::min(limit.value_or(other), other);
}

}  // namespace

ContainerLimits ContainerLimits::Read(const Path& root) {
  ContainerLimits limits;
  const auto limit_cpus = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period) Tighten(limits.cpus, static_cast<int>(CeilDivide(*quota, *period)));
  };
  const auto limit_memory = [&](std::optional<int64_t> bytes) {
    // Version 1 writes a number just below 2^63 where there is no limit.
    if (bytes && *bytes < INT64_MAX / 2) Tighten(limits.memory_bytes, static_cast<size_t>(*bytes));
  };
  for (const Path& folder : GroupFolders(root, "")) {
    limit_cpus(ReadLimit(folder / "cpu.max"), ReadLimit(folder / "cpu.max", 1));
    limit_memory(ReadLimit(folder / "memory.max"));
  }
  for (const Path& folder : GroupFolders(root, "cpu"))
    limit_cpus(ReadLimit(folder / "cpu.cfs_quota_us"), ReadLimit(folder / "cpu.cfs_period_us"));
  for (const Path& folder : GroupFolders(root, "memory"))
    limit_memory(ReadLimit(folder / "memory.limit_in_bytes"));
  return limits;
}

const ContainerLimits& ContainerLimits::OfThisProcess() {
  static const ContainerLimits limits = Read("/");
  return limits;
}

int WithinCpuQuota(int cores) {
  return std::min(cores, ContainerLimits::OfThisProcess().cpus.value_or(cores));
}

int AvailableCores() {
  cpu_set_t set{};
  const int cores = sched_getaffinity(0, sizeof(set), &set) == 0
                        ? CPU_COUNT(&set)
                        : static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  return WithinCpuQuota(cores);
}

size_t PhysicalMemoryBytes() {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE)) * sysconf(_SC_PHYS_PAGES);
}

size_t UsableMemoryBytes() {
  return std::min(PhysicalMemoryBytes(),
                  ContainerLimits::OfThisProcess().memory_bytes.value_or(SIZE_MAX));
}

std::optional<size_t> AddressSpaceLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

void RequireAddressSpace(size_t bytes, const char* user) {
  if (!AddressSpaceLimit()) return;
  void* const probe = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require<OutOfMemoryError>(probe != MAP_FAILED, "out of memory: ulimit -v leaves no room for {}",
                            user);
  munmap(probe, bytes);
}

}  // namespace singa
