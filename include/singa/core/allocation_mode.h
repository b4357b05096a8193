#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "singa/core/device.h"
#include "singa/core/export.h"

namespace singa {

struct GpuInfo {
  std::string name;    ///< As in "cuda:0".
  std::string model;   ///< As in "NVIDIA H100 80GB HBM3".
  int capability = 0;  ///< 90 for compute capability 9.0.
  size_t memory_bytes = 0;
  std::string obstacle;  ///< Why singa cannot use it. Empty if it can.
};

struct GpuSurvey {
  std::vector<GpuInfo> gpus;
  /// Where there are none: what is missing, of singa's module, a library, the driver and a device.
  std::vector<std::string> missing;
  /// What was found of NVIDIA's software, as in "cuDNN 9.19.0".
  std::vector<std::string> software;
};

/// Looks for this machine's GPUs, without starting work on any. Any thread may call, and what is
/// missing is reported, not thrown.
SINGA_API GpuSurvey SurveyGpus();

/// Where a job runs. A plain value that never changes, so threads may share one.
class SINGA_API AllocationMode {
 public:
  enum class Kind : uint8_t { kCPU, kSingleGPU, kMultiGPU, kCluster };

  static AllocationMode CPU() { return {Kind::kCPU, {}}; }
  /// These two throw InputError for an index that is negative or repeated.
  static AllocationMode SingleGPU(int index) { return {Kind::kSingleGPU, {index}}; }
  /// No indices means all of this machine's.
  static AllocationMode MultiGPU(std::vector<int> indices = {}) {
    return {Kind::kMultiGPU, std::move(indices)};
  }
  /// Every device of every machine.
  static AllocationMode Cluster() { return {Kind::kCluster, {}}; }

  /// Reads "cpu", "cuda", "cuda:1", "cuda:0,1", "cuda:all", "cluster" or "auto", and throws
  /// InputError for anything else. "auto" takes the first usable GPU, or else the CPU, and tells
  /// `on_notice` which and why.
  static AllocationMode Parse(std::string_view text, const NoticeCallback& on_notice = {});

  Kind kind() const { return kind_; }
  /// What Parse reads as this mode.
  std::string ToString() const;

  /// The names of its devices on this machine, for Device::Open. A cluster has the usable GPUs, or
  /// else the CPU. Throws InputError, saying what is missing, if a GPU that it asks for is
  /// unusable.
  std::vector<std::string> LocalDevices() const;

  bool operator==(const AllocationMode&) const = default;

 private:
  AllocationMode(Kind kind, std::vector<int> gpus);

  Kind kind_;
  std::vector<int> gpus_;
};

}  // namespace singa
