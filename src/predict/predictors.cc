#include "predict/predictors.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <future>

#include "core/check.h"
#include "net/input_layer.h"

namespace singa {

/// Holds a lane. Callers get theirs in the order in which they came.
class Predictors::Lease {
 public:
  explicit Lease(Predictors& owner) : owner_(owner) {
    std::unique_lock lock(owner.mutex_);
    const uint64_t ticket = owner.next_ticket_++;
    owner.changed_.wait(lock, [&] { return owner.serving_ == ticket && !owner.idle_.empty(); });
    ++owner.serving_;
    lane_ = owner.idle_.back();
    owner.idle_.pop_back();
    owner.changed_.notify_all();
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    const std::scoped_lock lock(owner_.mutex_);
    owner_.idle_.push_back(lane_);
    owner_.changed_.notify_all();
  }

  Lane& lane() const { return *lane_; }

 private:
  Predictors& owner_;
  Lane* lane_;
};

Predictors::Predictors(Build build, const Options& options)
    : build_(std::move(build)), options_(options), lanes_(options.lanes) {
  for (Lane& lane : lanes_) idle_.push_back(&lane);
}

size_t Predictors::CountIdle() {
  const std::scoped_lock lock(mutex_);
  return idle_.size();
}

void Predictors::RunBatch(int64_t rows, std::span<const float> samples, std::span<float> results) {
  const Lease lease(*this);
  std::shared_ptr<NeuralNet>& net = lease.lane()[rows];
  if (!net) net = build_(rows);
  dynamic_cast<InputLayer&>(*net->layers().front()).Feed(samples);
  net->Forward(false);
  const std::vector<float> values = net->layers().back()->data().ToVector();
  Require(values.size() == results.size(), "the net's output does not have a row for each sample");
  std::ranges::copy(values, results.begin());
}

void Predictors::Run(int64_t rows, std::span<const float> samples, std::span<float> results) {
  if (rows == 0) return;
  std::vector<int64_t> bounds = {0};
  for (int64_t left = rows; left > 0; left = rows - bounds.back()) {
    const auto part = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(left)));
    bounds.push_back(bounds.back() + (left >= options_.batch_size ? options_.batch_size : part));
  }

  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = 0; (i = next++) + 1 < bounds.size();) {
      const int64_t count = bounds[i + 1] - bounds[i];
      const auto part = [&](auto all) {
        return all.subspan(all.size() / rows * bounds[i], all.size() / rows * count);
      };
      RunBatch(count, part(samples), part(results));
    }
  };
  const size_t full_batches = options_.spread ? rows / options_.batch_size : 0;
  std::vector<std::future<void>> helpers;  // Each waits for its thread when it is destroyed.
  for (size_t i = std::min(full_batches, CountIdle()); i > 1; --i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

void Predictors::InLane(const std::function<void()>& work) {
  const Lease lease(*this);
  work();
}

void Predictors::Alone(const std::function<void()>& work) {
  const std::scoped_lock lock(alone_);
  std::deque<Lease> leases;
  while (leases.size() < lanes_.size()) leases.emplace_back(*this);
  work();
}

}  // namespace singa
