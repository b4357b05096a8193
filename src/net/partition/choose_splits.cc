#include "net/partition/choose_splits.h"

#include <algorithm>

#include "net/partition/split_rules.h"

namespace singa {
namespace {

using Unit = Outline::Unit;

/// Dynamic programming over the layers in their order. Two beginnings that leave the same splits
/// for the outputs that are still to be read have the same best ending, so only the cheaper goes
/// on. That is exact unless more than kWidth such states are open at once.
class Search {
 public:
  Search(const SplitRules& rules, const Outline& outline, const CostModel& model, int workers)
      : rules_(rules),
        units_(outline.units()),
        model_(model),
        workers_(workers),
        last_reader_(units_.size()) {
    for (size_t i = 0; i < units_.size(); ++i) {
      for (const Outline::Input& input : units_[i].inputs) last_reader_[input.unit] = i;
    }
  }

  /// Minimises the seconds of a step, plus `price` for each byte of a worker's memory.
  std::vector<Split> Cheapest(double price) const {
    constexpr size_t kWidth = 64;
    std::vector<Choice> choices;
    std::vector<std::pair<Open, Path>> beam = {{}};
    for (size_t i = 0; i < units_.size(); ++i) {
      std::map<Open, Path> next;
      for (const auto& [open, path] : beam) {
        const Open& live = open;
        for (const Split& split :
             rules_.OptionsFor(i, [&](size_t unit) { return live.at(unit); })) {
          const Cost cost = CostOf(i, split, live);
          const Path longer{path.cost + cost.seconds + price * cost.memory, choices.size()};
          const auto [known, fresh] = next.try_emplace(After(i, split, live), longer);
          if (!fresh && known->second.cost <= longer.cost) continue;
          known->second = longer;
          choices.push_back({split, path.last});
        }
      }
      beam.assign(next.begin(), next.end());
      std::ranges::sort(beam, {}, [](const auto& state) {
        return std::pair(state.second.cost, state.second.last);
      });
      beam.resize(std::min(beam.size(), kWidth));
    }
    std::vector<Split> splits(units_.size());
    for (size_t i = splits.size(), at = beam.front().second.last; i-- > 0; at = choices[at].before)
      splits[i] = choices[at].split;
    return splits;
  }

 private:
  /// The splits of the layers whose outputs are still to be read.
  using Open = std::map<size_t, Split>;
  struct Choice {
    Split split;
    size_t before;
  };
  struct Path {
    double cost = 0;
    size_t last = 0;  ///< The number of a Choice.
  };

  Open After(size_t number, const Split& split, Open open) const {
    open[number] = split;
    std::erase_if(open, [&](const auto& entry) { return last_reader_[entry.first] <= number; });
    return open;
  }

  /// For the worker that it costs most: the last has the largest part of any cut.
  Cost CostOf(size_t number, const Split& split, const Open& open) const {
    const Unit& unit = units_[number];
    const int busiest = split.type == PartitionType::kWhole ? split.location : workers_ - 1;
    Cost cost = model_.OfLayer(unit, split, busiest);
    for (const Param* param : unit.params) {
      const Spread spread = split.OfParam(*param);
      cost += model_.OfParam(param->owner(), spread, busiest);
      if (param->trainable() && spread.kind == Spread::Kind::kCopies)
        cost += model_.OfAllReduce(param->shape().elements(), workers_);
    }
    for (size_t k = 0; k < unit.inputs.size(); ++k) {
      const auto& [source, output, gradient] = unit.inputs[k];
      const Transfer transfer{source, output, open.at(source).OfOutputs(units_[source]),
                              split.OfInput(unit, k), gradient};
      if (transfer.from == transfer.to) continue;
      cost += std::ranges::max({model_.OfTransfer(transfer, busiest),
                                model_.OfTransfer(transfer, transfer.from.location)},
                               {}, &Cost::seconds);
    }
    return cost;
  }

  const SplitRules& rules_;
  const std::span<const Unit> units_;
  const CostModel& model_;
  const int workers_;
  std::vector<size_t> last_reader_;
};

}  // namespace

std::shared_ptr<const PartitionPlan> ChooseSplits(const NetProto& net,
                                                  const std::shared_ptr<const Outline>& outline,
                                                  int workers, const CostBasis& basis,
                                                  const PartitionPlan* training) {
  const SplitRules rules(net, *outline, workers, training);
  const auto plan_of = [&](std::vector<Split> splits) {
    return std::make_shared<const PartitionPlan>(outline, std::move(splits), training);
  };
  if (!rules.automatic()) {
    std::vector<Split> splits;
    splits.reserve(outline->units().size());
    for (size_t i = 0; i < outline->units().size(); ++i)
      splits.push_back(rules.OptionsFor(i, [&](size_t unit) { return splits[unit]; }).front());
    return plan_of(std::move(splits));
  }

  const CostModel model(basis, *outline);
  const Search search(rules, *outline, model, workers);
  // Memory gets dearer until a plan fits: from 1/64 of a step for all that there is, to 1024 steps.
  constexpr int kRaises = 17;
  double price = 0;
  for (int raises = 0;; ++raises) {
    std::shared_ptr<const PartitionPlan> plan = plan_of(search.Cheapest(price));
    if (basis.memory_limit == 0 || raises == kRaises) return plan;
    const CostModel::Step step = model.OfStep(*plan);
    const double most = std::ranges::max(step.workers, {}, &Cost::memory).memory;
    if (most <= basis.memory_limit) return plan;
    price = raises == 0 ? step.seconds / most / 64 : 2 * price;
  }
}

}  // namespace singa
