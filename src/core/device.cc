#include "singa/core/device.h"

#include <cstdlib>

#include "core/registry.h"

namespace singa {
namespace {

std::string KindOf(const std::string& name) { return name.substr(0, name.find(':')); }

/// The registered name of the one device that `options` asks for.
std::string Resolve(const DeviceOptions& options) {
  const std::string kind = KindOf(options.name);
  if (kind != "cuda" && DeviceRegistry().Contains(kind)) return options.name;
  const AllocationMode mode = AllocationMode::Parse(options.name, options.on_notice);
  Require(mode.kind() != AllocationMode::Kind::kCluster,
          "cannot use a cluster: this version runs on one device");
  const std::vector<std::string> names = mode.LocalDevices();
  Require(names.size() == 1, "cannot use {} together: this version runs on one device",
          ListSome(names));
  return names.front();
}

}  // namespace

Registry<DeviceKind>& DeviceRegistry() {
  static Registry<DeviceKind> registry("device");
  return registry;
}

std::shared_ptr<Device> Device::Open(const DeviceOptions& options) {
  DeviceOptions chosen = options;
  const char* const variable = std::getenv("SINGA_DEVICE");
  const bool from_environment = chosen.name.empty() && variable != nullptr && *variable != '\0';
  if (chosen.name.empty()) chosen.name = from_environment ? variable : "auto";
  try {
    chosen.name = Resolve(chosen);
  } catch (const InputError& error) {
    Fail("{}{}", from_environment ? "SINGA_DEVICE: " : "", error.what());
  }
  return DeviceRegistry().Find(KindOf(chosen.name)).open(chosen);
}

}  // namespace singa
