#include "net/partition/plan.h"

#include <algorithm>
#include <set>

#include "core/check.h"

namespace singa {
namespace {

using Kind = Sharding::Kind;
using Unit = ShapeOnlyNet::Unit;

std::set<int> Reachable(const std::map<int, std::set<int>>& next, int start) {
  std::set<int> seen = {start};
  for (std::vector<int> open = {start}; !open.empty();) {
    const auto found = next.find(open.back());
    open.pop_back();
    if (found == next.end()) continue;
    for (const int worker : found->second) {
      if (seen.insert(worker).second) open.push_back(worker);
    }
  }
  return seen;
}

bool SeesItsOwnShape(const Param& use, const Sharding& sharding) {
  return sharding.kind != Kind::kCut || use.shape() == use.owner().shape();
}

}  // namespace

PartitionPlan::PartitionPlan(std::shared_ptr<const ShapeOnlyNet> shapes, std::vector<Split> splits,
                             const PartitionPlan* training)
    : shapes_(std::move(shapes)), splits_(std::move(splits)), leads_(workers(), 1) {
  FindTransfers();
  if (training != nullptr) {
    RequireParamsOf(*training);
    return;
  }
  PlaceParams();
  FindLeads();
}

bool PartitionPlan::by_samples() const {
  for (size_t i = 0; i < splits_.size(); ++i) {
    if (!shapes_->units()[i].is_input() && splits_[i].type != PartitionType::kSamples) return false;
  }
  return true;
}

void PartitionPlan::FindTransfers() {
  const std::span<const Unit> units = shapes_->units();
  std::vector<std::vector<size_t>> of_source(units.size());
  feeds_.resize(units.size());
  for (size_t reader = 0; reader < units.size(); ++reader) {
    feeds_[reader].resize(units[reader].inputs.size());
    for (size_t k = 0; k < feeds_[reader].size(); ++k) {
      const ShapeOnlyNet::Input& input = units[reader].inputs[k];
      const Sharding from = splits_[input.unit].OfOutputs(units[input.unit]);
      const Sharding to = splits_[reader].OfInput(units[reader], k);
      // An input layer reads its worker's rows or all of them, but never some of the features.
      const bool loaded = from.kind == Kind::kCopies && (to.kind != Kind::kCut || to.axis == 0);
      if (from == to || loaded) continue;
      std::vector<size_t>& known = of_source[input.unit];
      auto same = std::ranges::find_if(known, [&](size_t number) {
        return transfers_[number].output == input.output && transfers_[number].to == to;
      });
      if (same == known.end()) {
        same = known.insert(same, transfers_.size());
        transfers_.push_back({input.unit, input.output, from, to, false, reader});
      }
      transfers_[*same].gradient = transfers_[*same].gradient || input.gradient;
      feeds_[reader][k] = *same;
    }
  }
}

void PartitionPlan::PlaceParams() {
  const std::span<const Unit> units = shapes_->units();
  std::map<std::string, const Unit*> first_users;
  for (size_t i = 0; i < units.size(); ++i) {
    for (const Param* use : units[i].params) {
      const Sharding sharding = splits_[i].OfParam(*use);
      const Unit& first = *first_users.try_emplace(use->name(), &units[i]).first->second;
      ParamSharding& param_sharding =
          param_shardings_.try_emplace(use->name(), ParamSharding{sharding}).first->second;
      if (param_sharding.sharding == sharding && SeesItsOwnShape(*use, sharding)) continue;
      const std::string& origin = units[i].layer->state().place.origin;
      RequireField(
          sharding.kind != Kind::kCut && param_sharding.sharding.kind != Kind::kCut, origin,
          "layer \"{}\": it shares \"{}\" with \"{}\", and they would hold different parts "
          "of it; split both by samples, or keep them whole",
          units[i].name(), use->name(), first.name());
      RequireField(!use->spec().statistic, origin,
                   "layer \"{}\": it shares the statistic \"{}\" with \"{}\"; give both the same "
                   "partition_dim and location",
                   units[i].name(), use->name(), first.name());
      param_sharding = {.sharding = {.workers = workers()}, .scattered = true};
    }
  }
}

void PartitionPlan::RequireParamsOf(const PartitionPlan& training) const {
  const std::span<const Unit> units = shapes_->units();
  for (size_t i = 0; i < units.size(); ++i) {
    for (const Param* use : units[i].params) {
      const Sharding& held = training.param_shardings_.at(use->name()).sharding;
      const Sharding needed = splits_[i].OfParam(*use);
      RequireField((needed == held && SeesItsOwnShape(*use, needed)) ||
                       (held.kind == Kind::kCopies && needed.kind != Kind::kCut),
                   units[i].layer->state().place.origin,
                   "layer \"{}\": it cannot use \"{}\" where training keeps it; split the training "
                   "layer by samples",
                   units[i].name(), use->name());
    }
  }
}

/// No worker may lead by less than one that it sends to, or each would wait for the other. So those
/// in a circle lead alike, and a layer that all of them share makes a circle of them all.
void PartitionPlan::FindLeads() {
  for (size_t i = 0; i < splits_.size(); ++i) {
    if (!shapes_->units()[i].is_input() && splits_[i].type != PartitionType::kWhole) return;
  }
  std::map<int, std::set<int>> next;
  for (const Transfer& transfer : transfers_)
    next[transfer.from.location].insert(transfer.to.location);
  std::vector<std::set<int>> reach(workers());
  for (int worker = 0; worker < workers(); ++worker) reach[worker] = Reachable(next, worker);
  for (int worker = 0; worker < workers(); ++worker) {
    for (const int later : reach[worker]) leads_[worker] += reach[later].contains(worker) ? 0 : 1;
  }
}

}  // namespace singa
