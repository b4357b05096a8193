#pragma once

#include <memory>

#include "singa/core/device.h"

namespace singa::cuda {

std::shared_ptr<Device> OpenDevice(int index, const DeviceOptions& options);

}  // namespace singa::cuda
