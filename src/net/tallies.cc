#include "net/tallies.h"

#include <map>

#include "net/layer_state.h"
#include "singa/ops/ops.h"

namespace singa {

Tallies::Tallies(Layer::Sources whole, Layer::Sources own, const std::shared_ptr<Device>& device) {
  std::map<const Layer*, int64_t> first_metrics;
  for (const Layer* layer : whole) {
    first_metrics[layer] = std::ssize(metrics_);
    for (const MetricSlot& slot : layer->state().metrics) metrics_.push_back({layer, slot.name});
  }
  host_.resize(metrics_.size());
  tensor_ = Full({2 * std::ssize(metrics_)}, 0, device);
  for (const Layer* layer : own) {
    int64_t next = 2 * first_metrics[&WholeOf(*layer)];
    for (const MetricSlot& slot : layer->state().metrics) {
      slot.tally->data = tensor_.Slice(0, next, next + 2);
      next += 2;
    }
  }
}

std::span<const Tally> Tallies::Read() {
  tensor_.Download(std::as_writable_bytes(std::span(host_)));
  return host_;
}

}  // namespace singa
