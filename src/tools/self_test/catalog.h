#pragma once

// The list of checks, and the devices that they run on.

#include <map>

#include "tools/self_test/limits.h"
#include "tools/self_test/trial.h"

namespace singa::self_test {

/// Opens each device when a check first needs it.
class Rig {
 public:
  explicit Rig(std::string device) : device_(std::move(device)) {}

  /// The device under test, as users get it. It keeps its choices of kernel from check to check.
  const std::shared_ptr<Device>& Shared(Precision precision);
  /// The device under test, opened anew.
  std::shared_ptr<Device> Deterministic(Precision precision) const;
  /// One CPU thread without wide vectors.
  const std::shared_ptr<Device>& Reference();

 private:
  std::string device_;
  std::map<Precision, std::shared_ptr<Device>> shared_;
  std::shared_ptr<Device> reference_;
};

using Measure = std::function<Difference(Rig&, Precision)>;

struct Check {
  std::string name;
  Precision precision;
  double limit;
  Measure measure;
};

/// The precisions that make a difference to a check.
enum class Precisions : uint8_t {
  kFloat32,
  kStorage,  ///< Also bf16.
  kAll,
};

class Catalog {
 public:
  Catalog(const std::string& device, bool quick);

  bool gpu() const { return gpu_; }
  /// Whether to add shapes over which kernels loop even on 132 multiprocessors, which start about
  /// 2^19 threads that take 4 elements each.
  bool large() const { return !quick_; }
  const std::vector<Check>& checks() const { return checks_; }

  /// Adds a check for each of the precisions that the device has.
  void Add(const std::string& name, Precisions precisions, Limit limit, const Measure& measure);
  /// The same for a body that runs on the device and on the reference.
  void AgainstCpu(const std::string& name, Precisions precisions, Limit limit,
                  const Trial::Body& body, bool nans = false);

 private:
  bool gpu_, quick_;
  bool short_floats_;  // Whether the device has TF32 and bf16.
  std::vector<Check> checks_;
};

void AddTransferChecks(Catalog& catalog);
void AddElementwiseChecks(Catalog& catalog);
void AddProductChecks(Catalog& catalog);
void AddSoftmaxChecks(Catalog& catalog);
void AddAttentionChecks(Catalog& catalog);
void AddLayerChecks(Catalog& catalog);
void AddUpdaterChecks(Catalog& catalog);
void AddSumChecks(Catalog& catalog);
void AddFusionChecks(Catalog& catalog);
void AddSharedMemoryChecks(Catalog& catalog);
void AddReplayChecks(Catalog& catalog);
void AddTrainingChecks(Catalog& catalog);

}  // namespace singa::self_test
