#pragma once

#include <memory>

#include "singa/core/device.h"

namespace singa::ops {

/// The most FLOP/s that the device reaches in its precision. It takes a fraction of a second.
double MeasurePeak(const std::shared_ptr<Device>& device);

}  // namespace singa::ops
