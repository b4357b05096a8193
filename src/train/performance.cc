#include "singa/train/performance.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/check.h"
#include "net/layer_state.h"
#include "net/tallies.h"
#include "train/late_reader.h"
#include "train/metric_text.h"
#include "train/performance_totals.h"

namespace singa {
namespace {

/// One metric of a layer and its copies in time.
struct Reading {
  std::string layer, name;
  float weight = 0;
  double value = 0;
  double contribution = 0;
};

double Mean(double sum, double count) { return count == 0 ? 0 : sum / count; }

/// What a metric adds to the objective. A loss without weight adds nothing, even if it is NaN.
double Contribution(const MetricInfo& metric, double mean) {
  return metric.IsObjective() ? metric.layer->loss_weight() * mean : 0;
}

}  // namespace

struct Performance::State {
  NeuralNet& net;
  PerformanceTotals totals;
  double loss = 0;
  LateReader reader;

  explicit State(NeuralNet& measured)
      : net(measured),
        reader(*net.options().device, net.tallies().tensor().bytes(),
               [this](std::span<const std::byte> bytes, const BatchPosition&) { Add(bytes); }) {
    totals.sums.resize(net.tallies().metrics().size());
    totals.counts.resize(net.tallies().metrics().size());
  }

  void Add(std::span<const std::byte> tallies) {
    loss = 0;
    for (size_t i = 0; i < totals.sums.size(); ++i) {
      Tally tally;
      std::memcpy(&tally, &tallies[i * sizeof(Tally)], sizeof(Tally));
      totals.sums[i] += tally.sum;
      totals.counts[i] += tally.count;
      loss += Contribution(net.tallies().metrics()[i], Mean(tally.sum, tally.count));
    }
  }
};

Performance::Performance(NeuralNet& net) : state_(std::make_unique<State>(net)) {}
Performance::Performance(Performance&&) noexcept = default;
Performance& Performance::operator=(Performance&&) noexcept = default;
Performance::~Performance() = default;

Performance::State& Performance::Settled() const {
  state_->reader.Settle();
  return *state_;
}

void Performance::Update() { Update(state_->net); }

void Performance::Update(NeuralNet& net) {
  State& s = *state_;
  Require(net.tallies().metrics().size() == s.totals.sums.size() &&
              net.options().device == s.net.options().device,
          "this Performance belongs to another graph or device");
  s.reader.Send(net.tallies().tensor(), {});
  s.totals.samples += net.batch_size();
}

void Performance::Reset() {
  PerformanceTotals& totals = Settled().totals;
  totals.samples = 0;
  std::ranges::fill(totals.sums, 0);
  std::ranges::fill(totals.counts, 0);
}

double Performance::last_loss() const { return Settled().loss; }
double Performance::recent_loss() const { return state_->loss; }
const PerformanceTotals& Performance::totals() const { return Settled().totals; }

std::vector<Metric> Performance::metrics() const {
  const std::span<const MetricInfo> infos = state_->net.tallies().metrics();
  const PerformanceTotals& all = totals();
  std::vector<Reading> readings;
  for (size_t i = 0; i < infos.size(); ++i) {
    const Reading key{infos[i].layer->state().stem(), infos[i].name,
                      std::fabs(infos[i].layer->loss_weight())};
    auto reading = std::ranges::find_if(readings, [&](const Reading& other) {
      return other.layer == key.layer && other.name == key.name;
    });
    if (reading == readings.end()) reading = readings.insert(reading, key);
    const double mean = Mean(all.sums[i], all.counts[i]);
    reading->value += key.name == "perplexity" ? std::exp(mean) : mean;
    reading->contribution += Contribution(infos[i], mean);
  }

  std::vector<Metric> headline;
  std::vector<float> weights;  // Of the layer behind each headline.
  std::vector<Metric> details;
  for (const auto& [layer, name, weight, value, contribution] : readings) {
    const size_t at = std::ranges::find(headline, name, &Metric::name) - headline.begin();
    if (at == headline.size()) {
      headline.push_back({name});
      weights.push_back(-1);
    }
    if (name == "loss") {
      headline[at].value += contribution;
    } else if (weight >= weights[at]) {
      headline[at].value = value;
      weights[at] = weight;
    }
    if (std::ranges::count(readings, name, &Reading::name) > 1)
      details.push_back({JoinPath(layer, name), value});
  }
  headline.insert(headline.end(), details.begin(), details.end());
  return headline;
}

void Performance::Restore(const PerformanceTotals& totals) {
  PerformanceTotals& own = Settled().totals;
  if (totals.sums.size() == own.sums.size() && totals.counts.size() == own.counts.size())
    own = totals;
}

std::string Performance::ToString() const { return FormatMetrics(metrics()); }

}  // namespace singa
