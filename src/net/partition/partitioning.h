#pragma once

#include <map>
#include <memory>
#include <string>

#include "net/partition/cost.h"

namespace singa {

namespace comm {
class BlobChannel;
}
namespace data {
class Loader;
}

/// What the nets of one worker share, if the job splits its model.
struct Partitioning {
  CostBasis basis;
  /// Null for nets that are only to be looked at. It must outlive them.
  comm::BlobChannel* blob_channel = nullptr;
  /// The plan of the first net, which is a training net and places the parameters.
  std::shared_ptr<const PartitionPlan> training = {};
  /// The nets of that plan hold the micro-batches of one step, so they load it together.
  std::map<std::string, std::shared_ptr<data::Loader>> loaders = {};
};

}  // namespace singa
