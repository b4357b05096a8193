#pragma once

// Data sets that read from another.

#include <memory>
#include <string>
#include <vector>

#include "data/dataset.h"

namespace singa {
class StoreProto;
}  // namespace singa

namespace singa::data {

/// Returns the samples that are chosen, with one more notice unless that is empty.
std::shared_ptr<const Dataset> SubsetOf(std::shared_ptr<const Dataset> whole,
                                        const std::vector<bool>& chosen,
                                        const std::string& notice = {});

/// Returns the data with its labels scaled as `store.target_scale` says.
std::shared_ptr<Dataset> WithScaledTargets(std::shared_ptr<const Dataset> plain,
                                           const StoreProto& store);

}  // namespace singa::data
