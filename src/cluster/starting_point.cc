#include "cluster/starting_point.h"

#include <nlohmann/json.hpp>

#include "comm/message_pack.h"
#include "core/check.h"
#include "data/catalog.h"
#include "io/json.h"
#include "net/layer_state.h"
#include "net/net_setup.h"
#include "net/param_store.h"
#include "train/exchange/param_exchange.h"
#include "train/weights.h"
#include "train/worker_state.h"
#include "weights/data_digest.h"

namespace singa {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PerformanceTotals, samples, sums, counts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunPosition, step, samples, unreported)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepRange, first, end, warmup)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HeldSegment, begin, end, rate_scale, decay, holder)

namespace {

using Json = nlohmann::json;

/// A process that lacks the run's checkpoint or first weights may split or scale in another way.
uint64_t DigestOfInputs(const NeuralNet& net) {
  uint64_t digest = DigestOfData(net);
  for (const Layer* layer : WholeLayersOf(net)) {
    if (layer->role() != LayerRole::kData) continue;
    const StoreProto store = net.setup().data->Fitted(layer->ToProto()).store_conf();
    for (const auto* values : {&store.mean_value(), &store.std_value(), &store.pixel_range()})
      digest = data::HashOf(std::as_bytes(std::span(values->data(), values->size())), digest);
  }
  return digest;
}

std::string ShapeOnlyNetOf(const Training& training) {
  return fmt::format("{} training samples in batches of {}, and {} parameters (digest {:016x})",
                     training.train_net->num_samples(), training.train_net->batch_size(),
                     training.CountTrainable(), DigestOfInputs(*training.train_net));
}

}  // namespace

StartingPoint StartingPoint::Of(const Training& leader, io::TensorFile values,
                                io::TensorFile updater) {
  const Worker& worker = leader.worker;
  StartingPoint start{.position = worker.state().position,
                      .steps = worker.steps(),
                      .params = worker.updater().parts().segments(),
                      .shapes = ShapeOnlyNetOf(leader),
                      .updater = std::move(updater)};
  for (const auto& [name, held] : ValuesOf(*leader.train_net->setup().params)) {
    if (held.is_whole()) {
      StoreTensors({{name, held}}, start.values);
    } else {
      start.values.tensors.insert(values.tensors.extract(name));
    }
  }
  return start;
}

/// The length of the values and of the updater's state, those two, and the rest as MessagePack.
std::string StartingPoint::Serialize() const {
  const std::string first = io::SerializeTensors(values);
  const std::string second = io::SerializeTensors(updater);
  const std::string rest = comm::Pack({{"position", position},
                                       {"steps", steps},
                                       {"params", params},
                                       {"outline", shapes},
                                       {"relayed", relayed}});
  return fmt::format("{} {}\n", first.size(), second.size()) + first + second + rest;
}

StartingPoint StartingPoint::Parse(const std::string& bytes) {
  try {
    const std::string lengths = bytes.substr(0, bytes.find('\n') + 1);
    const size_t first = std::stoull(lengths);
    const size_t second = std::stoull(lengths.substr(lengths.find(' ')));
    const std::string_view body = std::string_view(bytes).substr(lengths.size());
    const Json rest = comm::Unpack(body.substr(first + second), kStartingPointName);
    Require(!io::HasStrayReal(rest, {"sums", "counts", "rate_scale", "decay"}),
            "{} is damaged: a count is not a whole number", kStartingPointName);
    return {rest.at("position"),
            rest.at("steps"),
            rest.at("params"),
            rest.at("outline"),
            io::ParseTensors(body.substr(0, first), kStartingPointName),
            io::ParseTensors(body.substr(first, second), kStartingPointName),
            rest.at("relayed")};
  } catch (const std::logic_error&) {  // From the lengths.
    Fail("{} is damaged: its parts have wrong lengths", kStartingPointName);
  } catch (const Json::exception& error) {
    Fail("{} is damaged: {}", kStartingPointName, error.what());
  }
}

void StartingPoint::ApplyTo(Training& training) const {
  Worker& worker = training.worker;
  Require(ShapeOnlyNetOf(training) == shapes, "worker {}.{} has {}, but worker 0.0 has {}",
          worker.group_id(), worker.worker_id(), ShapeOnlyNetOf(training), shapes);
  const ParamStore& own = *training.train_net->setup().params;
  const NamedTensors held = ValuesOf(own);
  LoadSummary summary = LoadTensors(values, kStartingPointName, held);
  std::erase_if(summary.missing, [&](const std::string& name) {
    return !held.at(name).is_whole() || std::ranges::binary_search(relayed, name);
  });
  Require(summary.missing.empty() && summary.unused.empty(),
          "worker {}.{} has another net than worker 0.0", worker.group_id(), worker.worker_id());
  LoadTensors(updater, kStartingPointName, StateOf(worker.updater().parts(), own));
  worker.state().exchange->Restore(updater);
  worker.state().Restore(position);
}

}  // namespace singa
