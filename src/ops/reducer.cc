#include "ops/reducer.h"

#include "ops/backend.h"

namespace singa::ops {

Interconnect* Interconnect::Of(Device& device) { return device.backend().interconnect(); }

}  // namespace singa::ops
