#pragma once

#include <span>
#include <string>
#include <vector>

#include "singa/net/layer.h"

namespace singa {

/// A mean, kept as its two halves so that batches of any size can be combined.
struct Tally {
  float sum = 0;
  float count = 0;
};

struct MetricInfo {
  const Layer* layer;
  std::string name;

  /// Whether training minimises it: it is a loss, and has a weight.
  bool IsObjective() const { return name == "loss" && layer->loss_weight() != 0; }
};

/// The metrics of a net, as its last forward pass has left them.
class Tallies {
 public:
  /// Gives each of `own` its places. Every worker has a tally for each metric of the `whole` net,
  /// and sets those of its own layers.
  Tallies(Layer::Sources whole, Layer::Sources own, const std::shared_ptr<Device>& device);

  std::span<const MetricInfo> metrics() const { return metrics_; }
  /// Float [2 * metrics], on the device.
  const Tensor& tensor() const { return tensor_; }
  /// Waits for them, and copies them to the host. They last until the next call.
  std::span<const Tally> Read();

 private:
  std::vector<MetricInfo> metrics_;
  Tensor tensor_;
  std::vector<Tally> host_;
};

}  // namespace singa
