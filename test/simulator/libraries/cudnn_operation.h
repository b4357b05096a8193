#pragma once

// From the interpreted cuDNN's descriptors to a convolution. The checks refuse what cannot be
// finalized, and expect every required attribute to be set.

#include "simulator/libraries/convolution.h"
#include "simulator/libraries/cudnn_descriptor.h"

namespace singa::simulator {

void CheckTensor(const Descriptor& tensor);
/// For a CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR.
void CheckWindow(const Descriptor& window);
void CheckOperation(const Descriptor& operation);

/// Like the real cuDNN, this has no engine for mixed types, or for sums in another type than float.
bool HasEngines(const Descriptor& graph);

/// The operation's convolution, with no addresses.
Convolution ReadOperation(const Descriptor& operation);

/// The same with the addresses in a variant pack. Refuses missing, misaligned or overlapping ones.
Convolution BindOperation(const Descriptor& operation, const Descriptor& pack);

}  // namespace singa::simulator
