#include "net/partition/cost.h"

#include <algorithm>
#include <cmath>

#include "comm/collective.h"
#include "net/buckets.h"
#include "net/tallies.h"

namespace singa {
namespace {

using Kind = Sharding::Kind;

/// A pass over an element waits for memory, which takes about as long as this many operations.
constexpr double kFlopsPerElement = 20;

double BytesOf(int64_t elements) { return static_cast<double>(elements) * sizeof(float); }

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  flops += other.flops;
  bytes_sent += other.bytes_sent;
  seconds += other.seconds;
  return *this;
}

double CostModel::micro_batches() const {
  return static_cast<double>(shapes_.net().options().micro_batches);
}

/// One for each micro-batch.
Cost CostModel::OfSum(double bytes, int workers) const {
  const double sent = comm::Collective::BytesToSum(bytes, workers);
  return {.bytes_sent = micro_batches() * sent,
          .seconds =
              micro_batches() * (sent / basis_.bytes_per_second + (workers - 1) * basis_.latency)};
}

Cost CostModel::OfLayer(const ShapeOnlyNet::Unit& unit, const Split& split, int worker) const {
  if (unit.is_input() || !split.Runs(worker)) return {};
  const double share = split.ShareOf(worker);
  double flops = TrainingFlopsOf(*unit.layer);
  for (const Layer* sublayer : unit.sublayers) flops += TrainingFlopsOf(*sublayer);
  double elements = 0;
  for (size_t i = 0; i < unit.layer->num_outputs(); ++i)
    elements += static_cast<double>(split.OfOutputs(unit).ElementsOf(unit.layer->shape(i), worker));
  Cost cost{.flops = micro_batches() * share * flops};
  cost.seconds =
      (cost.flops + micro_batches() * 2 * kFlopsPerElement * elements) / basis_.flops_per_second;
  if (split.type != PartitionType::kSamples || split.workers == 1) return cost;

  bool sums_statistics = false;
  for (const auto& node : unit.layer->state().subgraph->nodes) {
    const std::optional<size_t> bytes = node->op->summed_bytes();
    sums_statistics = sums_statistics || bytes;
    if (!bytes || *bytes == 0) continue;
    const Cost moments = OfSum(static_cast<double>(*bytes), split.workers);
    cost += moments;
    if (node->inputs[0].wants_grad()) cost += moments;
  }
  if (sums_statistics) return cost;
  for (const Param* param : unit.params) {
    if (param->spec().statistic) cost += OfSum(BytesOf(param->shape().elements()), split.workers);
  }
  return cost;
}

Cost CostModel::OfParam(const Param& owner, const Sharding& sharding, int worker) const {
  const int64_t elements = sharding.ElementsOf(owner.shape(), worker);
  const double bytes = BytesOf(elements);
  if (!owner.trainable()) return {};
  Cost cost{.seconds = kFlopsPerElement * static_cast<double>(elements) / basis_.flops_per_second};
  const bool common = sharding.kind == Kind::kCopies;
  if (basis_.servers > 0) {
    cost.bytes_sent = basis_.code_ratio * bytes;
    // The busier end sets the pace, and the new values come back after the gradients have gone.
    const double served =
        BytesOf(owner.shape().elements()) * (common ? sharding.workers : 1) / basis_.servers;
    cost.seconds += (1 + basis_.code_ratio) * std::max(bytes, served) / basis_.bytes_per_second;
  }
  return cost;
}

Cost CostModel::OfAllReduce(int64_t elements, int workers) const {
  if (basis_.servers > 0) return {};
  const double code = basis_.code_ratio * BytesOf(elements);
  const double sent =
      basis_.sparse ? code * (workers - 1) : comm::Collective::BytesToSum(code, workers);
  return {.bytes_sent = sent, .seconds = sent / basis_.bytes_per_second};
}

/// The same for every worker.
Cost CostModel::OfMeeting(const PartitionPlan& plan) const {
  const int workers = plan.workers();
  // The metrics, and the wishes to save, stop or finish.
  Cost cost = OfSum(BytesOf(2 * std::ssize(shapes_.net().tallies().metrics())), workers);
  cost += OfAllReduce(3, workers);
  cost.seconds = (workers - 1) * 4 * basis_.latency;
  std::vector<const Param*> common;
  for (const Param* owner : shapes_.net().params()) {
    if (owner->trainable() && plan.param_shardings().at(owner->name()).common())
      common.push_back(owner);
  }
  for (const Bucket& bucket : CutBuckets(common, basis_.bucket_elements))
    cost += OfAllReduce(bucket.end - bucket.begin, workers);
  return cost;
}

Cost CostModel::OfTransfer(const Transfer& transfer, int worker) const {
  const auto& [unit, output, from, to, gradient, first_reader] = transfer;
  const Shape& shape = shapes_.ShapeOf({unit, output});
  const double had = BytesOf(from.ElementsOf(shape, worker));
  const double needed = BytesOf(to.ElementsOf(shape, worker));
  if (from.kind == Kind::kCopies) return {};
  const std::optional<Box> own = had > 0 && needed > 0
                                     ? from.BoxOf(shape, worker).Overlap(to.BoxOf(shape, worker))
                                     : std::nullopt;
  const double kept = own ? BytesOf(own->shape.elements()) : 0;
  const int others = from.workers - 1;
  const double out = to.kind == Kind::kCopies ? had * others : had - kept;
  const double in = from.kind == Kind::kTerms ? needed * others : needed - kept;
  const int senders = in == 0 ? 0 : (from.kind == Kind::kOne ? 1 : others);
  const int messages = std::max(out == 0 ? 0 : (to.kind == Kind::kOne ? 1 : others), senders);
  const double each = std::max(out, in) / basis_.bytes_per_second + messages * basis_.latency +
                      kFlopsPerElement * (out + needed) / sizeof(float) / basis_.flops_per_second;
  return {.bytes_sent = micro_batches() * (out + (gradient ? in : BytesOf(senders))),
          .seconds = micro_batches() * (gradient ? 2 : 1) * each};
}

CostModel::Step CostModel::OfDataParallelStep(const PartitionPlan& plan, std::vector<Cost> passes,
                                              double seconds) const {
  const int workers = plan.workers();
  std::vector<const Param*> trained;
  int64_t elements = 0;
  int64_t frozen = 0;
  for (const Param* owner : shapes_.net().params()) {
    if (owner->trainable()) trained.push_back(owner);
    if (!owner->spec().statistic)
      (owner->trainable() ? elements : frozen) += owner->shape().elements();
  }
  const ShardLevel level = basis_.shard.LevelFor(elements);
  const double delay = std::ceil(std::log2(workers)) * basis_.latency;
  // Half of a sum: a reduce-scatter, or an all-gather.
  const auto half = [&](int64_t size) {
    const double sent = BytesOf(size) * (workers - 1) / workers;
    return Cost{.bytes_sent = sent, .seconds = sent / basis_.bytes_per_second + delay};
  };
  Cost sums;
  Cost last;  // The bucket with which the backward pass ends.
  const int64_t least = level == ShardLevel::kNone || basis_.shard.unit_elements
                            ? 0
                            : workers * kLeastPartKib * 1024 / int64_t{sizeof(float)};
  for (const Bucket& bucket : CutBuckets(trained, std::max(basis_.bucket_elements, least))) {
    const int64_t size = bucket.end - bucket.begin;
    last = level == ShardLevel::kNone ? OfAllReduce(size, workers) : half(size);
    if (level == ShardLevel::kNone) last.seconds += 2 * delay;
    sums += last;
  }
  // The metrics of each micro-batch, and the wishes to save, stop or finish.
  double bytes =
      OfSum(BytesOf(2 * std::ssize(shapes_.net().tallies().metrics())), workers).bytes_sent +
      OfAllReduce(3, workers).bytes_sent;
  double time = (1 + micro_batches()) * 2 * delay +
                kFlopsPerElement * static_cast<double>(elements) / basis_.flops_per_second /
                    (level == ShardLevel::kNone ? 1 : workers);
  const double forward = seconds / micro_batches() / 3;
  if (level == ShardLevel::kAll) {
    Cost gathers = sums;
    if (frozen > 0) gathers += half(frozen);
    bytes += micro_batches() * (2 * gathers.bytes_sent + sums.bytes_sent);
    time += micro_batches() * (std::max(forward, gathers.seconds) +
                               std::max(2 * forward, gathers.seconds + sums.seconds)) +
            2 * last.seconds;
  } else {
    const double gathers = level == ShardLevel::kState ? 1 : 0;
    bytes += (1 + gathers) * sums.bytes_sent;
    time += seconds + std::max(last.seconds, sums.seconds - 2 * forward) + gathers * sums.seconds;
  }
  for (Cost& cost : passes) cost += {.bytes_sent = bytes, .seconds = time - seconds};
  return {std::move(passes), time};
}

CostModel::Step CostModel::OfStep(const PartitionPlan& plan) const {
  const int workers = plan.workers();
  std::vector<Cost> passes(workers);
  // Workers that are not the stages of a pipeline wait for the slowest in each layer.
  double in_turn = 0;
  const auto add = [&](const auto& cost_of) {
    double slowest = 0;
    for (int worker = 0; worker < workers; ++worker) {
      const Cost cost = cost_of(worker);
      passes[worker] += cost;
      slowest = std::max(slowest, cost.seconds);
    }
    in_turn += slowest;
  };
  for (size_t i = 0; i < shapes_.units().size(); ++i)
    add([&](int worker) { return OfLayer(shapes_.units()[i], plan.split(i), worker); });
  for (const Transfer& transfer : plan.transfers())
    add([&](int worker) { return OfTransfer(transfer, worker); });

  if (plan.by_samples() && workers > 1 && basis_.servers == 0)
    return OfDataParallelStep(plan, passes, in_turn);

  Step step{passes};
  const Cost meeting = OfMeeting(plan);
  double update = 0;
  bool pipelined = false;
  for (int worker = 0; worker < workers; ++worker) {
    Cost rest = meeting;
    for (const Param* owner : shapes_.net().params())
      rest += OfParam(*owner, plan.param_shardings().at(owner->name()).sharding, worker);
    update = std::max(update, rest.seconds);
    pipelined = pipelined || plan.LeadOf(worker) > 1;
    step.workers[worker] += rest;
  }
  // One micro-batch goes through all the stages, and the others follow at the pace of the slowest.
  const double pace = std::ranges::max(passes, {}, &Cost::seconds).seconds;
  step.seconds =
      update + (pipelined ? (in_turn + (micro_batches() - 1) * pace) / micro_batches() : in_turn);
  return step;
}

}  // namespace singa
