#include "singa/core/device.h"

#include "core/device_choice.h"
#include "core/registry.h"
#include "core/system/module_path.h"

namespace singa {
namespace {

std::string KindOf(const std::string& name) { return name.substr(0, name.find(':')); }

}  // namespace

Registry<DeviceKind>& DeviceRegistry() {
  static Registry<DeviceKind> registry("device");
  return registry;
}

DeviceChoice DeviceChoice::Of(const std::string& name, const NoticeCallback& on_notice) {
  const std::string variable = name.empty() ? Environment("SINGA_DEVICE") : "";
  const std::string wanted = name.empty() && variable.empty() ? "auto" : name + variable;
  if (KindOf(wanted) != "cuda" && DeviceRegistry().Contains(KindOf(wanted))) return {{wanted}};
  try {
    return {AllocationMode::Parse(wanted, on_notice).LocalDevices(), wanted == "auto"};
  } catch (const InputError& error) {
    Fail("{}{}", variable.empty() ? "" : "SINGA_DEVICE: ", error.what());
  }
}

std::string DeviceChoice::Single() const {
  Require(names.size() == 1,
          "cannot use {} together here: only training runs on more than one device",
          ListSome(names));
  return names.front();
}

std::shared_ptr<Device> Device::Open(const DeviceOptions& options) {
  DeviceOptions chosen = options;
  chosen.name = DeviceChoice::Of(options.name, options.on_notice).Single();
  return DeviceRegistry().Find(KindOf(chosen.name)).open(chosen);
}

std::shared_ptr<DeviceMemPool> PlainMemoryOf(const std::string& device) {
  const std::string name = DeviceChoice::Of(device, {}).Single();
  return DeviceRegistry().Find(KindOf(name)).memory(name);
}

}  // namespace singa
