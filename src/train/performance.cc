#include "singa/train/performance.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"

namespace singa {
namespace {

constexpr std::string_view kLoss = "loss";

double Mean(double sum, double count) { return count == 0 ? 0 : sum / count; }

/// What a metric adds to the objective. A loss without weight adds nothing, even if it is NaN.
double Contribution(const MetricInfo& metric, double mean) {
  const double weight = metric.layer->loss_weight();
  return metric.name == kLoss && weight != 0 ? weight * mean : 0;
}

}  // namespace

Performance::Performance(NeuralNet& net) : net_(&net) {
  totals_.sums.resize(net.metrics().size());
  totals_.counts.resize(net.metrics().size());
}

void Performance::Update(NeuralNet& net) {
  const std::span<const Tally> tallies = net.ReadTallies();
  Require(tallies.size() == totals_.sums.size(), "this Performance belongs to another graph");
  last_loss_ = 0;
  for (size_t i = 0; i < tallies.size(); ++i) {
    totals_.sums[i] += tallies[i].sum;
    totals_.counts[i] += tallies[i].count;
    last_loss_ += Contribution(net.metrics()[i], Mean(tallies[i].sum, tallies[i].count));
  }
  totals_.samples += net.batch_size();
}

void Performance::Reset() {
  totals_.samples = 0;
  std::ranges::fill(totals_.sums, 0);
  std::ranges::fill(totals_.counts, 0);
}

std::vector<Metric> Performance::metrics() const {
  const std::span<const MetricInfo> infos = net_->metrics();
  std::vector<Metric> headline;
  std::vector<float> weights;  // Of the layer behind each headline.
  std::vector<Metric> details;
  for (size_t i = 0; i < infos.size(); ++i) {
    const auto& [layer, name] = infos[i];
    const double mean = Mean(totals_.sums[i], totals_.counts[i]);
    const size_t at = std::ranges::find(headline, name, &Metric::name) - headline.begin();
    if (at == headline.size()) {
      headline.push_back({name});
      weights.push_back(-1);
    }
    if (name == kLoss) {
      headline[at].value += Contribution(infos[i], mean);
    } else if (std::fabs(layer->loss_weight()) >= weights[at]) {
      headline[at].value = mean;
      weights[at] = std::fabs(layer->loss_weight());
    }
    if (std::ranges::count(infos, name, &MetricInfo::name) > 1) {
      details.push_back({JoinPath(layer->name(), name), mean});
    }
  }
  headline.insert(headline.end(), details.begin(), details.end());
  return headline;
}

void Performance::Restore(const Totals& totals) {
  if (totals.sums.size() == totals_.sums.size() && totals.counts.size() == totals_.counts.size()) {
    totals_ = totals;
  }
}

}  // namespace singa
