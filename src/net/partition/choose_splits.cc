#include "net/partition/choose_splits.h"

#include <algorithm>

#include "net/partition/footprint.h"
#include "net/partition/split_rules.h"

namespace singa {
namespace {

using Unit = ShapeOnlyNet::Unit;

/// For each layer, the first that it must be split like: its first copy in time, or the first with
/// which it shares a parameter.
std::vector<size_t> FindLeaders(std::span<const Unit> units) {
  std::vector<size_t> leaders(units.size());
  std::map<std::string, size_t> by_stem;
  std::map<const Param*, size_t> by_param;
  for (size_t i = 0; i < units.size(); ++i) {
    size_t first = by_stem.try_emplace(units[i].layer->state().stem(), i).first->second;
    for (const Param* param : units[i].params)
      first = std::min(first, by_param.try_emplace(&param->owner(), i).first->second);
    leaders[i] = first == i ? i : leaders[first];
  }
  return leaders;
}

/// The option of that type, or else the first.
Split Like(PartitionType type, const std::vector<Split>& options) {
  const auto same = std::ranges::find(options, type, &Split::type);
  return same != options.end() ? *same : options.front();
}

/// Dynamic programming over the layers in their order. Two beginnings that leave the same splits
/// for what is still to be read or followed have the same best ending, so only the cheaper goes on.
/// That is exact unless more than kWidth such states are open at once.
class Search {
 public:
  Search(const SplitRules& rules, const ShapeOnlyNet& shapes, const CostBasis& basis, int workers)
      : rules_(rules),
        shapes_(shapes),
        units_(shapes.units()),
        basis_(basis),
        model_(basis, shapes),
        workers_(workers),
        leaders_(FindLeaders(units_)),
        last_use_(units_.size()) {
    for (size_t i = 0; i < units_.size(); ++i) {
      last_use_[leaders_[i]] = i;
      for (const ShapeOnlyNet::Input& input : units_[i].inputs) last_use_[leaders_[input.unit]] = i;
    }
  }

  /// Minimises the seconds of a step, plus `price` for each byte of a worker's memory.
  std::vector<PartitionType> Cheapest(double price) const {
    constexpr size_t kWidth = 64;
    std::vector<Choice> choices;
    std::vector<std::pair<Open, Path>> beam = {{}};
    for (size_t i = 0; i < units_.size(); ++i) {
      std::map<Open, Path> next;
      for (const auto& [open, path] : beam) {
        for (const Split& split : OptionsFor(i, open)) {
          const Path longer{path.cost + CostOf(i, split, open, price), choices.size()};
          const auto [known, fresh] = next.try_emplace(After(i, split, open), longer);
          if (!fresh && known->second.cost <= longer.cost) continue;
          known->second = longer;
          choices.push_back({split.type, path.last});
        }
      }
      beam.assign(next.begin(), next.end());
      std::ranges::sort(beam, {}, [](const auto& state) {
        return std::pair(state.second.cost, state.second.last);
      });
      beam.resize(std::min(beam.size(), kWidth));
    }
    std::vector<PartitionType> types(units_.size());
    for (size_t i = types.size(), at = beam.front().second.last; i-- > 0; at = choices[at].before)
      types[i] = choices[at].type;
    return types;
  }

 private:
  /// The splits of the leaders that still matter.
  using Open = std::map<size_t, Split>;
  struct Choice {
    PartitionType type;
    size_t before;
  };
  struct Path {
    double cost = 0;
    size_t last = 0;  ///< The number of a Choice.
  };

  std::vector<Split> OptionsFor(size_t number, const Open& open) const {
    std::vector<Split> options =
        rules_.OptionsFor(number, [&](size_t unit) { return open.at(leaders_[unit]); });
    if (leaders_[number] == number) return options;
    return {Like(open.at(leaders_[number]).type, options)};
  }

  Open After(size_t number, const Split& split, Open open) const {
    open.try_emplace(leaders_[number], split);
    std::erase_if(open, [&](const auto& entry) { return last_use_[entry.first] <= number; });
    return open;
  }

  /// For the worker that it costs most: the last has the largest part of any cut.
  double CostOf(size_t number, const Split& split, const Open& open, double price) const {
    const Unit& unit = units_[number];
    const int busiest = split.type == PartitionType::kWhole ? split.location : workers_ - 1;
    double seconds = model_.OfLayer(unit, split, busiest).seconds;
    Footprint footprint = Footprint::OfLayer(shapes_, unit, split, busiest);
    for (const Param* param : unit.params) {
      if (leaders_[number] != number) break;
      const Sharding sharding = split.OfParam(*param);
      seconds += model_.OfParam(param->owner(), sharding, busiest).seconds;
      footprint += Footprint::OfParam(param->owner(), sharding, busiest, basis_);
      if (param->trainable() && sharding.kind == Sharding::Kind::kCopies)
        seconds += model_.OfAllReduce(param->shape().elements(), workers_).seconds;
    }
    for (size_t k = 0; k < unit.inputs.size(); ++k) {
      const auto& [source, output, gradient] = unit.inputs[k];
      const Transfer transfer{source, output, open.at(leaders_[source]).OfOutputs(units_[source]),
                              split.OfInput(unit, k), gradient};
      if (transfer.from == transfer.to || units_[source].is_input()) continue;
      seconds += std::max(model_.OfTransfer(transfer, busiest).seconds,
                          model_.OfTransfer(transfer, transfer.from.location).seconds);
      footprint += Footprint::OfTransfer(shapes_, transfer, busiest);
    }
    // Only the largest `passing` counts, which a sum cannot tell, so each counts for a part.
    footprint.passing /= std::max(1.0, static_cast<double>(units_.size()) / 4);
    return seconds + price * footprint.Total(basis_);
  }

  const SplitRules& rules_;
  const ShapeOnlyNet& shapes_;
  const std::span<const Unit> units_;
  const CostBasis& basis_;
  const CostModel model_;
  const int workers_;
  const std::vector<size_t> leaders_;
  std::vector<size_t> last_use_;  // For a leader.
};

double MostMemoryOf(const PartitionPlan& plan, const CostBasis& basis) {
  double most = 0;
  for (int worker = 0; worker < plan.workers(); ++worker)
    most = std::max(most, Footprint::OfWorker(plan, worker, basis).Total(basis));
  return most;
}

}  // namespace

std::shared_ptr<const PartitionPlan> ChooseSplits(const NetProto& net,
                                                  const std::shared_ptr<const ShapeOnlyNet>& shapes,
                                                  int workers, const CostBasis& basis,
                                                  const PartitionPlan* training) {
  const SplitRules rules(net, *shapes, workers, training);
  const auto plan_of = [&](const std::vector<PartitionType>& types) {
    std::vector<Split> splits;
    splits.reserve(types.size());
    for (const PartitionType type : types)
      splits.push_back(
          Like(type, rules.OptionsFor(splits.size(), [&](size_t unit) { return splits[unit]; })));
    return std::make_shared<const PartitionPlan>(shapes, std::move(splits), training);
  };
  if (!rules.automatic())
    return plan_of(std::vector(shapes->units().size(), PartitionType::kSamples));

  const Search search(rules, *shapes, basis, workers);
  std::shared_ptr<const PartitionPlan> smallest = plan_of(search.Cheapest(0));
  if (basis.memory_limit == 0) return smallest;
  double least = MostMemoryOf(*smallest, basis);
  // Memory gets dearer until a plan fits. At first, all of it costs a 64th of the step.
  constexpr int kRaises = 24;
  double price = CostModel(basis, *shapes).OfStep(*smallest).seconds / least / 64;
  for (int raises = 0; raises < kRaises && least > basis.memory_limit; ++raises, price *= 2) {
    std::shared_ptr<const PartitionPlan> plan = plan_of(search.Cheapest(price));
    if (const double most = MostMemoryOf(*plan, basis); most < least) {
      least = most;
      smallest = std::move(plan);
    }
  }
  return smallest;
}

}  // namespace singa
