#pragma once

#include <cstddef>

#include "singa/core/device.h"

namespace singa {

/// The most of this process that has been in memory at once.
size_t PeakRssBytes();
/// What is in memory now, without the files that it maps, whose pages the system can drop.
size_t OwnRssBytes();
/// The pages of those files, the program and its libraries among them.
size_t MappedRssBytes();
/// The peak for the device's tensors. 0 unless its pool is a CachingMemPool.
size_t PeakBytesOf(const Device& device);

}  // namespace singa
