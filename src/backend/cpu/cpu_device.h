#pragma once

#include <memory>

#include "singa/core/device.h"

namespace singa::cpu {

std::shared_ptr<Device> OpenCpuDevice(const DeviceOptions& options);

}  // namespace singa::cpu
