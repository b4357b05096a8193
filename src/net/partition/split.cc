#include "net/partition/split.h"

#include <algorithm>

#include "core/check.h"

namespace singa {
namespace {

using Kind = Sharding::Kind;
using Unit = ShapeOnlyNet::Unit;

std::string ObstacleToSamples(const Split& split, const ShapeOnlyNet& shapes, const Unit& unit) {
  const auto mixes = [](const Layer* layer) { return layer->partition_dimension() < 0; };
  if (mixes(unit.layer) || std::ranges::any_of(unit.sublayers, mixes))
    return "it needs all the samples of a batch at once";
  if (split.units < split.workers) {
    return fmt::format("{} workers cannot share a {} of {}", split.workers,
                       shapes.net().options().micro_batches > 1 ? "micro-batch" : "batch",
                       split.units);
  }
  std::vector<Shape> tensors;
  tensors.reserve(unit.inputs.size() + unit.layer->num_outputs());
  for (const ShapeOnlyNet::Input& input : unit.inputs) tensors.push_back(shapes.ShapeOf(input));
  for (size_t i = 0; i < unit.layer->num_outputs(); ++i) tensors.push_back(unit.layer->shape(i));
  for (const Shape& shape : tensors) {
    if (shape[0] != split.units)
      return fmt::format("its tensor {} has no row for each sample of the batch", shape);
  }
  return "";
}

std::string ObstacleToFeatures(const Split& split, const ShapeOnlyNet& shapes, const Unit& unit) {
  const Layer& layer = *unit.layer;
  if (layer.partition_dimension() <= 0 || layer.num_outputs() == 0)
    return fmt::format("this {} cannot be split by features", layer.type());
  if (!unit.sublayers.empty() || !layer.state().metrics.empty())
    return "a layer with sub-layers or metrics cannot be split by features";
  if (split.units < split.workers) {
    return fmt::format("its features come in {} part{}, too few for {} workers", split.units,
                       split.units == 1 ? "" : "s", split.workers);
  }
  std::vector<std::pair<Shape, Sharding>> tensors;
  tensors.reserve(unit.inputs.size() + layer.num_outputs() + unit.params.size());
  for (size_t i = 0; i < unit.inputs.size(); ++i)
    tensors.emplace_back(shapes.ShapeOf(unit.inputs[i]), split.OfInput(unit, i));
  for (size_t i = 0; i < layer.num_outputs(); ++i)
    tensors.emplace_back(layer.shape(i), split.OfOutputs(unit));
  for (const Param* param : unit.params) {
    if (param->spec().statistic && !param->spec().feature_axis)
      return fmt::format("its statistic \"{}\" has no feature_axis", param->name());
    tensors.emplace_back(param->shape(), split.OfParam(*param));
  }
  for (const auto& [shape, sharding] : tensors) {
    if (sharding.kind != Kind::kCut) continue;
    const int64_t parts = sharding.units * sharding.runs;
    if (sharding.axis >= shape.rank() || parts < 1 || shape[sharding.axis] % parts != 0)
      return fmt::format("axis {} of its tensor {} does not have {} equal parts", sharding.axis,
                         shape, parts);
  }
  return "";
}

}  // namespace

Sharding Split::Along(size_t axis, int64_t runs) const {
  return {.kind = Kind::kCut, .workers = workers, .axis = axis, .units = units, .runs = runs};
}

Sharding Split::Undivided() const {
  if (type != PartitionType::kWhole) return {.workers = workers};
  return {.kind = Kind::kOne, .workers = workers, .location = location};
}

double Split::ShareOf(int worker) const {
  if (type == PartitionType::kWhole) return worker == location ? 1 : 0;
  return static_cast<double>(UnitsOf(worker).size()) / static_cast<double>(units);
}

Sharding Split::OfOutputs(const Unit& unit) const {
  if (unit.is_input()) return {.workers = workers};
  if (type == PartitionType::kWhole) return Undivided();
  if (type == PartitionType::kSamples) return Along(0);
  if (unit.layer->parts_add_up()) return {.kind = Kind::kTerms, .workers = workers};
  return Along(unit.layer->partition_dimension());
}

Sharding Split::OfInput(const Unit& unit, size_t input) const {
  if (type == PartitionType::kSamples) return Along(0);
  const bool cut = type == PartitionType::kFeatures &&
                   unit.layer->connection_type(input) == ConnectionType::kOneToOne;
  return cut ? Along(unit.layer->partition_dimension()) : Undivided();
}

Sharding Split::OfParam(const Param& param) const {
  const ParamSpec& spec = param.spec();
  if (type != PartitionType::kFeatures || !spec.feature_axis) return Undivided();
  return Along(*spec.feature_axis, spec.feature_runs);
}

std::string Split::ToString() const {
  if (type == PartitionType::kWhole) return fmt::format("worker {}", location);
  return type == PartitionType::kSamples ? "samples" : "features";
}

std::string ObstacleTo(const Split& split, const ShapeOnlyNet& shapes, const Unit& unit) {
  if (split.type == PartitionType::kWhole) return "";
  return split.type == PartitionType::kSamples ? ObstacleToSamples(split, shapes, unit)
                                               : ObstacleToFeatures(split, shapes, unit);
}

}  // namespace singa
