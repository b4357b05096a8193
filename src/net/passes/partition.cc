#include <map>
#include <ranges>

#include "net/partition/bridges.h"
#include "net/partition/choose_splits.h"
#include "net/partition/partitioning.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

class Partitioner {
 public:
  Partitioner(const LayerSpecs& whole, const PartitionPlan& plan, int worker)
      : whole_(whole), plan_(plan), units_(plan.shapes().units()), worker_(worker) {}

  LayerSpecs Run() && {
    size_t transfer = 0;
    for (size_t i = 0; i < units_.size(); ++i) {
      // Every worker sends before it receives, and comes to the transfers in one order, both ways.
      for (; transfer < plan_.transfers().size() && plan_.transfers()[transfer].first_reader == i;
           ++transfer)
        AddBridges(transfer);
      if (!units_[i].is_input() && plan_.split(i).Runs(worker_)) AddLayer(i);
    }
    // A net knows its batch and its data by an input.
    if (inputs_.empty()) InputFor(0, false);
    LayerSpecs part;
    for (LayerSpec& input : std::views::values(inputs_)) part.push_back(std::move(input));
    std::ranges::move(layers_, std::back_inserter(part));
    return part;
  }

 private:
  /// An input has an instance for the layers that take this worker's rows, and one for the others.
  LayerSpec& InputFor(size_t unit, bool own_rows) {
    const auto [entry, fresh] = inputs_.try_emplace({unit, own_rows}, whole_[unit]);
    LayerSpec& input = entry->second;
    if (!fresh) return input;
    input.part = {.type = own_rows ? PartitionType::kSamples : PartitionType::kWhole,
                  .only_labels = true};
    if (!own_rows) input.alias = input.proto.name() + "#whole";
    return input;
  }

  SourceName Read(const ShapeOnlyNet::Input& input, bool own_rows, const std::string& origin) {
    SourceName source{units_[input.unit].name(), std::to_string(input.output), origin};
    if (!units_[input.unit].is_input()) return source;
    LayerSpec& instance = InputFor(input.unit, own_rows);
    if (input.output == 0) instance.part.only_labels = false;
    source.layer = instance.key();
    return source;
  }

  void AddBridge(const BridgeEnd& end) {
    const bool sends = end.role == LayerRole::kBridgeSource;
    const LayerSpec& source = whole_[end.transfer.unit];
    LayerSpec bridge{.place = {.origin = whole_[end.transfer.first_reader].place.origin,
                               .time = source.place.time},
                     .kind = KindOf(end)};
    bridge.proto.set_type(TypeOf(end));
    bridge.proto.set_name(
        fmt::format("{}#{}{}", source.proto.name(), sends ? "send" : "receive", end.number));
    if (sends || end.own)
      bridge.sources = {Read({end.transfer.unit, end.transfer.output}, false, bridge.place.origin)};
    if (!sends) arrivals_[end.number] = bridge.proto.name();
    layers_.push_back(std::move(bridge));
  }

  void AddBridges(size_t transfer) {
    if (const auto source = SourceEndOf(plan_, transfer, worker_)) AddBridge(*source);
    if (const auto destination = DestinationEndOf(plan_, transfer, worker_))
      AddBridge(*destination);
  }

  void AddLayer(size_t number) {
    const ShapeOnlyNet::Unit& unit = units_[number];
    const Split& split = plan_.split(number);
    LayerSpec spec = whole_[number];
    spec.part.type = split.type;
    if (split.type == PartitionType::kFeatures) {
      spec.part.units = split.units;
      spec.part.own = split.UnitsOf(worker_);
    }
    spec.sources.clear();
    for (size_t k = 0; k < unit.inputs.size(); ++k) {
      const std::optional<size_t> transfer = plan_.TransferInto(number, k);
      const auto arrival = transfer ? arrivals_.find(*transfer) : arrivals_.end();
      spec.sources.push_back(
          arrival != arrivals_.end()
              ? SourceName{arrival->second, "0", spec.place.origin}
              : Read(unit.inputs[k], split.type == PartitionType::kSamples, spec.place.origin));
    }
    spec.due_outputs.emplace();
    for (size_t i = 0; i < unit.layer->num_outputs(); ++i)
      spec.due_outputs->push_back(split.OfOutputs(unit).ShapeOf(unit.layer->shape(i), worker_));
    layers_.push_back(std::move(spec));
  }

  const LayerSpecs& whole_;
  const PartitionPlan& plan_;
  const std::span<const ShapeOnlyNet::Unit> units_;
  const int worker_;
  std::map<std::pair<size_t, bool>, LayerSpec> inputs_;
  LayerSpecs layers_;
  std::map<size_t, std::string> arrivals_;  // The destination of each transfer that has one here.
};

}  // namespace

std::shared_ptr<const PartitionPlan> PlanPartition(const NetProto& net, const NetSetup& options) {
  Partitioning& shared = *options.partitioning;
  const PartitionPlan* const training = shared.training.get();
  const NetSetup* const trained = training != nullptr ? &training->shapes().net().setup() : nullptr;
  if (trained != nullptr && options.phase == NetPhase::kTrain &&
      options.batch_size == trained->batch_size)
    return shared.training;
  const auto shapes = std::make_shared<const ShapeOnlyNet>(
      net, options, trained != nullptr ? trained->params : nullptr);
  auto plan = ChooseSplits(net, shapes, options.share.workers, shared.basis, training);
  if (training != nullptr) return plan;
  return plan->by_samples() ? nullptr : shared.training = std::move(plan);
}

void Partition(LayerSpecs& specs, const PartitionPlan& plan, int worker) {
  specs = Partitioner(specs, plan, worker).Run();
}

}  // namespace singa
