#include "singa/train/performance.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/check.h"
#include "ops/queue.h"

namespace singa {
namespace {

constexpr std::string_view kLoss = "loss";

/// How many batches an asynchronous device may have queued.
constexpr size_t kBatchesInFlight = 3;

double Mean(double sum, double count) { return count == 0 ? 0 : sum / count; }

/// What a metric adds to the objective. A loss without weight adds nothing, even if it is NaN.
double Contribution(const MetricInfo& metric, double mean) {
  return metric.IsObjective() ? metric.layer->loss_weight() * mean : 0;
}

}  // namespace

struct Performance::State {
  /// The tallies of a batch on their way to the host.
  struct Parcel {
    std::unique_ptr<ops::Readback> tallies;
    BatchPosition position;
  };

  NeuralNet* net = nullptr;
  Totals totals;
  double loss = 0;
  std::optional<BatchPosition> non_finite;
  std::vector<Parcel> ring;  // Batch n is in slot n % size.
  size_t sent = 0;
  size_t arrived = 0;

  void Receive() {
    const Parcel& parcel = ring[arrived % ring.size()];
    const std::span<const std::byte> bytes = parcel.tallies->Wait();
    ++arrived;
    loss = 0;
    bool finite = true;
    for (size_t i = 0; i < totals.sums.size(); ++i) {
      Tally tally;
      std::memcpy(&tally, &bytes[i * sizeof(Tally)], sizeof(Tally));
      totals.sums[i] += tally.sum;
      totals.counts[i] += tally.count;
      const MetricInfo& metric = net->metrics()[i];
      loss += Contribution(metric, Mean(tally.sum, tally.count));
      finite = finite && (!metric.IsObjective() || std::isfinite(tally.sum));
    }
    if (!non_finite && !(finite && std::isfinite(loss))) non_finite = parcel.position;
  }
};

Performance::Performance(NeuralNet& net) : state_(std::make_unique<State>()) {
  Device& device = *net.options().device;
  state_->net = &net;
  state_->totals.sums.resize(net.metrics().size());
  state_->totals.counts.resize(net.metrics().size());
  state_->ring.resize(device.asynchronous() ? kBatchesInFlight : 1);
  for (State::Parcel& parcel : state_->ring) {
    parcel.tallies = ops::Readback::Make(device, net.tallies().bytes());
  }
}

Performance::Performance(Performance&&) noexcept = default;
Performance& Performance::operator=(Performance&&) noexcept = default;
Performance::~Performance() = default;

Performance::State& Performance::Settled() const {
  while (state_->arrived < state_->sent) state_->Receive();
  return *state_;
}

void Performance::Update() { Update(*state_->net); }

void Performance::Update(NeuralNet& net) {
  State& s = *state_;
  Require(net.metrics().size() == s.totals.sums.size() &&
              net.options().device == s.net->options().device,
          "this Performance belongs to another graph or device");
  State::Parcel& parcel = s.ring[s.sent % s.ring.size()];
  parcel.tallies->Start(net.tallies());
  parcel.position = net.position();
  ++s.sent;
  s.totals.samples += net.batch_size();
  // The very first is awaited, so that there is a recent loss from then on.
  if (s.arrived == 0 || s.sent - s.arrived == s.ring.size()) s.Receive();
}

void Performance::Reset() {
  Totals& totals = Settled().totals;
  totals.samples = 0;
  std::ranges::fill(totals.sums, 0);
  std::ranges::fill(totals.counts, 0);
}

double Performance::last_loss() const { return Settled().loss; }
double Performance::recent_loss() const { return state_->loss; }
const Performance::Totals& Performance::totals() const { return Settled().totals; }

std::optional<BatchPosition> Performance::TakeNonFinite(bool wait) {
  return std::exchange((wait ? Settled() : *state_).non_finite, std::nullopt);
}

std::vector<Metric> Performance::metrics() const {
  const std::span<const MetricInfo> infos = state_->net->metrics();
  const Totals& all = totals();
  std::vector<Metric> headline;
  std::vector<float> weights;  // Of the layer behind each headline.
  std::vector<Metric> details;
  for (size_t i = 0; i < infos.size(); ++i) {
    const auto& [layer, name] = infos[i];
    const double mean = Mean(all.sums[i], all.counts[i]);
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
  Totals& own = Settled().totals;
  if (totals.sums.size() == own.sums.size() && totals.counts.size() == own.counts.size())
    own = totals;
}

}  // namespace singa
