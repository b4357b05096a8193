#include "net/partition/footprint.h"

#include <algorithm>

namespace singa {
namespace {

double PaddedBytesOf(int64_t elements) {
  return static_cast<double>(ParamStore::Padded(elements)) * sizeof(float);
}

/// Returns what a node keeps besides its layer's outputs.
size_t InnerBytesOf(const graph::Node& node) {
  size_t bytes = node.memory.saved_bytes;
  for (const graph::Value* output : node.outputs) {
    if (output->visibility == graph::Value::Visibility::kInner) bytes += AlignUp(output->bytes());
  }
  return bytes;
}

}  // namespace

Footprint& Footprint::operator+=(const Footprint& other) {
  params += other.params;
  loaded += other.loaded;
  kept += other.kept;
  passing = std::max(passing, other.passing);
  return *this;
}

Footprint Footprint::OfParam(const Param& owner, const Sharding& sharding, int worker,
                             const CostBasis& basis) {
  // It leaves out the default, which depends on the size of the whole model.
  const ShardLevel level = basis.shard.LevelFor(0);
  const double share = 1.0 / basis.shard.workers;
  const double copies =
      (owner.trainable() ? 2 : 1) * (level == ShardLevel::kAll ? share : 1) +
      (owner.trainable() ? basis.slots : 0) * (level == ShardLevel::kNone ? 1 : share);
  return {.params = copies * PaddedBytesOf(sharding.ElementsOf(owner.shape(), worker))};
}

Footprint Footprint::OfLayer(const ShapeOnlyNet& shapes, const ShapeOnlyNet::Unit& unit,
                             const Split& split, int worker) {
  if (unit.is_input()) {  // Its mean and deviation, and the labels and fields of a step.
    int64_t labels = 0;
    for (size_t i = 1; i < unit.layer->num_outputs(); ++i)
      labels += unit.layer->shape(i).elements();
    return {.loaded = 4 * PaddedBytesOf(unit.layer->shape().Sample().elements()) +
                      6 * PaddedBytesOf(labels * shapes.net().options().micro_batches)};
  }
  if (!split.Runs(worker)) return {};
  Footprint footprint;
  double read = 0;
  for (size_t k = 0; k < unit.inputs.size(); ++k) {
    const Sharding needed = split.OfInput(unit, k);
    const Shape& shape = shapes.ShapeOf(unit.inputs[k]);
    read += PaddedBytesOf(needed.ElementsOf(shape, worker));
    const Layer& source = *shapes.units()[unit.inputs[k].unit].layer;
    const bool rows = split.type == PartitionType::kSamples;
    if (source.role() == LayerRole::kData)  // As stored, and as put out.
      footprint.loaded +=
          2 * PaddedBytesOf(rows ? needed.ElementsOf(shape, worker) : shape.elements());
    const auto is_copy = [](const graph::Edge& edge) { return edge.value->original != nullptr; };
    if (std::ranges::any_of(unit.layer->state().EdgesOf(k), is_copy))
      footprint.kept += PaddedBytesOf(needed.ElementsOf(shape, worker));
  }
  double scratch = 0;
  std::vector<const Layer*> family = unit.sublayers;
  family.push_back(unit.layer);
  for (const Layer* layer : family) {
    for (size_t i = 0; i < layer->num_outputs(); ++i)
      footprint.kept += PaddedBytesOf(split.OfOutputs(unit).ElementsOf(layer->shape(i), worker));
    for (const auto& node : layer->state().subgraph->nodes) {
      if (node->for_readers) continue;
      const double share = split.ShareOf(worker);
      footprint.kept += share * static_cast<double>(InnerBytesOf(*node)) + PaddedBytesOf(1);
      scratch += share * static_cast<double>(node->memory.scratch_bytes);
      if (node->inputs.size() < 2) continue;
      const double weights = PaddedBytesOf(node->inputs[1].value->shape.elements());
      scratch += node->op->EstimatePlanBytes(
          read, split.type == PartitionType::kFeatures ? share * weights : weights);
    }
  }
  footprint.passing = 2 * (read + footprint.kept) + scratch;
  return footprint;
}

Footprint Footprint::OfTransfer(const ShapeOnlyNet& shapes, const Transfer& transfer, int worker) {
  const Shape& shape = shapes.ShapeOf({transfer.unit, transfer.output});
  const double needed = PaddedBytesOf(transfer.to.ElementsOf(shape, worker));
  return {.kept = needed,
          .passing = 3 * (needed + PaddedBytesOf(transfer.from.ElementsOf(shape, worker)))};
}

Footprint Footprint::OfWorker(const PartitionPlan& plan, int worker, const CostBasis& basis) {
  const ShapeOnlyNet& shapes = plan.shapes();
  Footprint footprint{.depth = plan.DepthOf(worker)};
  for (size_t i = 0; i < shapes.units().size(); ++i)
    footprint += OfLayer(shapes, shapes.units()[i], plan.split(i), worker);
  for (const Transfer& transfer : plan.transfers())
    footprint += OfTransfer(shapes, transfer, worker);
  for (const Param* owner : shapes.net().params())
    footprint += OfParam(*owner, plan.param_shardings().at(owner->name()).sharding, worker, basis);
  return footprint;
}

}  // namespace singa
