#pragma once

#include <memory>

#include "data/dataset.h"

namespace singa {
class AugmentProto;
}

namespace singa::data {

/// Its samples, of that shape, differ in every epoch.
std::shared_ptr<Dataset> Augmented(std::shared_ptr<const Dataset> plain, const AugmentProto& conf,
                                   const Shape& shape, uint64_t key);

}  // namespace singa::data
