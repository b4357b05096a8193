#include "singa/core/device.h"

#include <cstdlib>

#include "core/registry.h"

namespace singa {

Registry<DeviceFactory>& DeviceRegistry() {
  static Registry<DeviceFactory> registry("device");
  return registry;
}

std::shared_ptr<Device> Device::Open(const DeviceOptions& options) {
  DeviceOptions chosen = options;
  const char* const from_environment = std::getenv("SINGA_DEVICE");
  if (chosen.name.empty() && from_environment != nullptr) chosen.name = from_environment;
  if (chosen.name.empty() || chosen.name == "auto") chosen.name = "cpu";
  return DeviceRegistry().Find(chosen.name.substr(0, chosen.name.find(':')))(chosen);
}

}  // namespace singa
