#include "net/partition/split_rules.h"

#include <algorithm>

#include "net/passes/passes.h"

namespace singa {

SplitRules::SplitRules(const NetProto& net, const ShapeOnlyNet& shapes, int workers,
                       const PartitionPlan* training)
    : net_(net), shapes_(shapes), workers_(workers), training_(training) {
  for (const Unit& unit : shapes.units()) {
    for (const Param* param : unit.params) ++uses_[&param->owner()];
  }
  for (size_t i = 0; training != nullptr && i < training->shapes().units().size(); ++i)
    trained_[training->shapes().units()[i].name()] = training->split(i);
}

Split SplitRules::BySamples() const {
  return {.workers = workers_, .units = shapes_.net().batch_size()};
}

/// A layer that can keeps to its source's units, so that nothing travels between them.
Split SplitRules::ByFeatures(const Unit& unit, const Split& source) const {
  Split split{.type = PartitionType::kFeatures, .workers = workers_};
  if (unit.layer->partition_dimension() <= 0 || unit.layer->num_outputs() == 0) return split;
  split.units = unit.layer->partition_units();
  if (source.type == PartitionType::kFeatures && split.units % source.units == 0 &&
      unit.layer->connection_type(0) == ConnectionType::kOneToOne) {
    split.units = source.units;
  }
  return split;
}

/// Layers that share a parameter could cut it in different ways, so they have to ask for that.
bool SplitRules::Allows(const Split& split, const Unit& unit) const {
  const auto shared = [&](const Param* param) { return uses_.at(&param->owner()) > 1; };
  return ObstacleTo(split, shapes_, unit).empty() &&
         (split.type != PartitionType::kFeatures || std::ranges::none_of(unit.params, shared));
}

/// An evaluation goes to where the parameters are.
std::optional<Split> SplitRules::AsInTraining(const Unit& unit) const {
  if (training_ == nullptr) return std::nullopt;
  const auto twin = trained_.find(unit.name());
  const bool pinned = twin != trained_.end() && twin->second.pinned;
  for (const Param* param : unit.params) {
    const Sharding& held = training_->param_shardings().at(param->name()).sharding;
    if (held.kind == Sharding::Kind::kOne) return Split::Whole(workers_, held.location, pinned);
    const Split cut{.type = PartitionType::kFeatures, .workers = workers_, .units = held.units};
    if (held.kind == Sharding::Kind::kCut && ObstacleTo(cut, shapes_, unit).empty()) return cut;
  }
  if (twin == trained_.end()) {
    return unit.params.empty() ? std::nullopt : std::optional(Nearest(0, unit, {}));
  }
  const Split split = twin->second.type == PartitionType::kSamples ? BySamples() : twin->second;
  return ObstacleTo(split, shapes_, unit).empty() ? split : Split::Whole(workers_);
}

Split SplitRules::Demanded(const Unit& unit, const Split& source) const {
  const LayerProto& proto = unit.layer->ToProto();
  const std::string& origin = unit.layer->state().place.origin;
  if (proto.has_location()) {
    RequireField(proto.location() < workers_, origin + ".location",
                 "layer \"{}\": its location is {}, but a group has {} workers; give one from 0 to "
                 "{}, or use {} workers",
                 unit.name(), proto.location(), workers_, workers_ - 1, proto.location() + 1);
    return Split::Whole(workers_, proto.location(), true);
  }
  if (proto.partition_dim() < 0) return Nearest(-1, unit, source);
  const Split samples = BySamples();
  const Split features = ByFeatures(unit, source);
  const bool by_features = proto.partition_dim() == 1;
  const std::string obstacle = ObstacleTo(by_features ? features : samples, shapes_, unit);
  if (obstacle.empty()) return by_features ? features : samples;
  const int64_t units = by_features ? features.units : samples.units;
  const std::string fewer =
      units > 1 && units < workers_ ? fmt::format("use at most {} workers, or ", units) : "";
  const bool other = ObstacleTo(by_features ? samples : features, shapes_, unit).empty();
  FailField(
      origin + ".partition_dim", "layer \"{}\": {}; {}write partition_dim: {}-1 to keep it whole",
      unit.name(), obstacle, fewer,
      !other ? ""
             : (by_features ? "0 to split it by samples, or " : "1 to split it by features, or "));
}

/// The split that was asked of many layers, or the next best for one that cannot have it.
Split SplitRules::Nearest(int dimension, const Unit& unit, const Split& source) const {
  if (dimension == 1 && Allows(ByFeatures(unit, source), unit)) return ByFeatures(unit, source);
  if (dimension >= 0 && Allows(BySamples(), unit)) return BySamples();
  return source.pinned ? source : Split::Whole(workers_);
}

std::vector<Split> SplitRules::OptionsFor(size_t number, const Earlier& earlier) const {
  const Unit& unit = shapes_.units()[number];
  const LayerProto& proto = unit.layer->ToProto();
  const LayerPlace& place = unit.layer->state().place;
  if (workers_ == 1) return {Split::Whole(1)};
  const bool trains = training_ == nullptr;
  if (unit.is_input()) return {trains && proto.has_location() ? Demanded(unit, {}) : BySamples()};
  RequireField(!BuiltinKindOf(proto).feeds_back, place.origin,
               "layer \"{}\": a partitioned net cannot feed its results back; leave this layer out "
               "of training jobs, and run it with one worker",
               unit.name());
  if (IsOutput(proto)) return {Split::Whole(workers_)};
  if (const std::optional<Split> split = AsInTraining(unit)) return {*split};

  const size_t latest =
      unit.inputs.empty() ? 0 : std::ranges::max(unit.inputs, {}, &ShapeOnlyNet::Input::unit).unit;
  const Split source = unit.inputs.empty() ? Split() : earlier(latest);
  if (trains && (proto.has_location() || proto.has_partition_dim()))
    return {Demanded(unit, source)};
  if (trains && place.block_partition_dim)
    return {Nearest(*place.block_partition_dim, unit, source)};
  if (source.pinned) return {source};

  const Split features = ByFeatures(unit, source);
  if (automatic()) {
    std::vector<Split> options = {BySamples(), features, Split::Whole(workers_)};
    std::erase_if(options, [&](const Split& split) { return !Allows(split, unit); });
    return options;
  }
  const size_t input =
      std::ranges::find(unit.inputs, latest, &ShapeOnlyNet::Input::unit) - unit.inputs.begin();
  const bool at_hand = source.type == PartitionType::kFeatures && Allows(features, unit) &&
                       features.OfInput(unit, input) == source.OfOutputs(shapes_.units()[latest]);
  return {at_hand ? features : Nearest(net_.partition_dim(), unit, source)};
}

}  // namespace singa
