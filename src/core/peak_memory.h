#pragma once

#include <cstddef>

#include "singa/core/device.h"

namespace singa {

/// The most of this process that has been in memory at once.
size_t PeakRssBytes();
/// The same for the device's tensors. 0 unless its pool is a CachingMemPool.
size_t PeakBytesOf(const Device& device);

}  // namespace singa
