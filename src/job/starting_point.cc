#include "job/starting_point.h"

#include <nlohmann/json.hpp>

#include "core/check.h"
#include "train/param_exchange.h"
#include "train/weights.h"

namespace singa {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Performance::Totals, samples, sums, counts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunPosition, step, samples, unreported)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepRange, first, end, warmup)
namespace ops {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UpdateSegment, begin, end, rate_scale, decay)
}

namespace {

using Json = nlohmann::json;

constexpr const char* kSource = "the first worker's state";

std::string OutlineOf(const Training& training) {
  return fmt::format("{} training samples in batches of {}, and {} parameters",
                     training.train_net->num_samples(), training.train_net->batch_size(),
                     training.CountTrainable());
}

}  // namespace

StartingPoint StartingPoint::Of(const Training& leader, io::TensorFile updater) {
  const Worker& worker = leader.worker;
  const std::span<const ops::UpdateSegment> params = worker.updater().parts().segments();
  StartingPoint start{.position = worker.position(),
                      .steps = worker.steps(),
                      .params = {params.begin(), params.end()},
                      .outline = OutlineOf(leader),
                      .updater = std::move(updater)};
  StoreTensors(ValuesOf(*leader.train_net->options().params), start.values);
  return start;
}

/// The length of the values and of the updater's state, those two, and the rest as CBOR.
std::string StartingPoint::Serialize() const {
  const std::string first = io::SerializeTensors(values);
  const std::string second = io::SerializeTensors(updater);
  std::string rest;
  Json::to_cbor(
      {{"position", position}, {"steps", steps}, {"params", params}, {"outline", outline}}, rest);
  return fmt::format("{} {}\n", first.size(), second.size()) + first + second + rest;
}

StartingPoint StartingPoint::Parse(const std::string& bytes) {
  const std::string lengths = bytes.substr(0, bytes.find('\n') + 1);
  const size_t first = std::stoull(lengths);
  const size_t second = std::stoull(lengths.substr(lengths.find(' ')));
  const std::string_view body = std::string_view(bytes).substr(lengths.size());
  const Json rest = Json::from_cbor(body.substr(first + second));
  return {rest.at("position"),
          rest.at("steps"),
          rest.at("params"),
          rest.at("outline"),
          io::ParseTensors(body.substr(0, first), kSource),
          io::ParseTensors(body.substr(first, second), kSource)};
}

void StartingPoint::ApplyTo(Training& training) const {
  Worker& worker = training.worker;
  Require(OutlineOf(training) == outline, "worker {}.{} has {}, but worker 0.0 has {}",
          worker.group_id(), worker.worker_id(), OutlineOf(training), outline);
  const LoadSummary summary =
      LoadTensors(values, kSource, ValuesOf(*training.train_net->options().params));
  Require(summary.missing.empty() && summary.unused.empty(),
          "worker {}.{} has another net than worker 0.0", worker.group_id(), worker.worker_id());
  LoadTensors(updater, kSource, worker.updater().state());
  worker.exchange().Restore(updater);
  worker.Restore(position);
}

}  // namespace singa
