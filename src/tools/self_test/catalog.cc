#include "tools/self_test/catalog.h"

#include <algorithm>

#include "core/bfloat16.h"
#include "singa/core/allocation_mode.h"

namespace singa::self_test {
namespace {

void RoundToBFloat16(Observations& observations) {
  for (Observation& observation : observations) {
    for (float& value : observation.values) value = FromBFloat16(ToBFloat16(value));
  }
}

bool IsTuring(const std::string& device) {
  return device.starts_with("cuda") &&
         std::ranges::any_of(SurveyGpus().gpus, [&](const GpuInfo& gpu) {
           return gpu.name == device && gpu.capability < 80;
         });
}

}  // namespace

const std::shared_ptr<Device>& Rig::Shared(Precision precision) {
  std::shared_ptr<Device>& device = shared_[precision];
  if (!device) device = Device::Open({.name = device_, .precision = precision});
  return device;
}

std::shared_ptr<Device> Rig::Deterministic(Precision precision) const {
  return Device::Open({.name = device_, .precision = precision, .deterministic = true});
}

const std::shared_ptr<Device>& Rig::Reference() {
  if (!reference_) reference_ = Device::Open({.name = "cpu", .threads = 1, .wide_vectors = false});
  return reference_;
}

Catalog::Catalog(const std::string& device, bool quick)
    : gpu_(device != "cpu"), quick_(quick), short_floats_(gpu_ && !IsTuring(device)) {}

void Catalog::Add(const std::string& name, Precisions precisions, Limit limit,
                  const Measure& measure) {
  const auto add = [&](Precision precision) {
    checks_.push_back({name, precision, limit(precision), measure});
  };
  add(Precision::kFloat32);
  if (short_floats_ && precisions == Precisions::kAll) add(Precision::kTF32);
  if (short_floats_ && precisions != Precisions::kFloat32) add(Precision::kBF16);
}

void Catalog::AgainstCpu(const std::string& name, Precisions precisions, Limit limit,
                         const Trial::Body& body, bool nans) {
  Add(name, precisions, limit, [=](Rig& rig, Precision precision) {
    Observations expected = Trial::Run(rig.Reference(), precision, body);
    if (precision == Precision::kBF16 && limit(precision) == 0) RoundToBFloat16(expected);
    return Compare(Trial::Run(rig.Shared(precision), precision, body), expected, nans);
  });
}

}  // namespace singa::self_test
