#include "ops/runtime/reducer.h"

#include "ops/runtime/backend.h"

namespace singa::ops {

Interconnect* Interconnect::Of(Device& device) { return device.backend().interconnect(); }

}  // namespace singa::ops
