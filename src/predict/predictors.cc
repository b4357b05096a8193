#include "predict/predictors.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <future>
#include <numeric>
#include <utility>

#include "core/check.h"
#include "core/system/cancellation.h"
#include "data/fields.h"
#include "net/input/input_layer.h"

namespace singa {

namespace {

void Feed(const InputPort& port, const Predictors::Column& column, const NeuralNet& net) {
  auto& input = dynamic_cast<InputLayer&>(*net.layers()[port.layer]);
  if (!port.spec.varies) {
    input.FeedOutput(port.output, column.values, {});
    return;
  }
  const FieldSpec& spec = input.FieldAt(port.output)->spec();
  std::vector<std::byte> padded(column.lengths.size() * data::BytesOf(spec));
  std::vector<float> lengths;
  std::span<const std::byte> left = column.values;
  for (const int64_t length : column.lengths) {
    const size_t bytes = data::BytesOf(spec, length);
    std::ranges::copy(left.first(bytes), &padded[lengths.size() * data::BytesOf(spec)]);
    left = left.subspan(bytes);
    lengths.push_back(static_cast<float>(length));
  }
  input.FeedOutput(port.output, padded, lengths);
}

/// Returns how many values of that field so many rows have. `lengths` are theirs, if it varies.
int64_t CountValues(const FieldSpec& spec, int64_t rows, std::span<const int64_t> lengths) {
  if (!spec.varies) return rows * spec.shape.elements();
  return std::accumulate(lengths.begin(), lengths.end(), int64_t{0}) *
         spec.shape.Sample().elements();
}

bool AreFinite(std::span<const std::byte> floats) {
  constexpr uint32_t kExponent = 0x7F800000;
  constexpr uint32_t kExponentOne = 0x00800000;
  const auto* const values = reinterpret_cast<const float*>(floats.data());
  const size_t count = floats.size() / sizeof(float);
  uint32_t carries = 0;  // An exponent of all ones carries into the sign.
#pragma omp simd reduction(| : carries)
  for (size_t i = 0; i < count; ++i)
    carries |= (std::bit_cast<uint32_t>(values[i]) & kExponent) + kExponentOne;
  return carries >> 31 == 0;
}

}  // namespace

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

Predictors::Predictors(Build build, const Ports& ports, const Options& options)
    : build_(std::move(build)), ports_(ports), options_(options), lanes_(options.lanes) {
  for (Lane& lane : lanes_) idle_.push_back(&lane);
}

size_t Predictors::CountIdle() {
  const std::scoped_lock lock(mutex_);
  return idle_.size();
}

std::vector<std::vector<float>> Predictors::Compute(int64_t rows, std::span<const Column> columns) {
  NetSize size{rows, {}};
  for (size_t i = 0; i < columns.size(); ++i) {
    const FieldSpec& spec = ports_.inputs[i].spec;
    const int64_t longest = spec.varies ? std::ranges::max(columns[i].lengths) : 0;
    if (spec.varies && (longest > spec.shape[0] || ports_.inputs[i].unpadded()))
      size.second[spec.name] = longest;
  }
  const Lease lease(*this);
  // Other lengths than training's can be any, so a lane keeps only the nets for the last of those.
  std::erase_if(lease.lane(), [&](const auto& entry) {
    return !size.second.empty() && !entry.first.second.empty() && entry.first.second != size.second;
  });
  std::shared_ptr<NeuralNet>& net = lease.lane()[size];
  if (!net) net = build_(size);
  for (size_t i = 0; i < columns.size(); ++i) Feed(ports_.inputs[i], columns[i], *net);
  net->Forward(false);
  std::vector<std::vector<float>> outputs;
  outputs.reserve(ports_.outputs.size());
  for (const OutputPort& port : ports_.outputs)
    outputs.push_back(net->layers()[port.layer]->data().ToVector());
  return outputs;
}

void Predictors::RunBatch(int64_t rows, std::span<const Column> columns,
                          std::span<const std::span<float>> results) {
  for (const Column& column : columns) {
    if (column.must_be_finite && !AreFinite(column.values)) throw NotFiniteError();
  }
  const std::vector<std::vector<float>> outputs = Compute(rows, columns);
  for (size_t i = 0; i < results.size(); ++i) {
    const OutputPort& port = ports_.outputs[i];
    const std::vector<float>& values = outputs[i];
    if (!port.spec.varies) {
      Require(values.size() == results[i].size(),
              "the net's output does not have a row for each sample");
      std::ranges::copy(values, results[i].begin());
      continue;
    }
    auto next = results[i].begin();
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t count =
          CountValues(port.spec, 1, columns[port.lengths_from].lengths.subspan(row, 1));
      next = std::copy_n(values.begin() + row * (std::ssize(values) / rows), count, next);
    }
  }
}

int64_t Predictors::NextBatchSize(int64_t rows) const {
  if (rows >= options_.batch_size) return options_.batch_size;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(rows)));
}

void Predictors::Spread(size_t batches, int64_t rows, const std::function<void(size_t)>& run) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      for (size_t i = 0; (i = next++) < batches;) {
        ThrowIfCancelled();
        run(i);
      }
    } catch (...) {
      next = batches;
      throw;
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

std::vector<FieldValues> Predictors::RunByLengths(int64_t rows, std::span<const Column> columns) {
  std::vector<std::vector<std::span<const std::byte>>> cells(rows);  // Of each row, by column.
  std::map<std::vector<int64_t>, std::vector<int64_t>> groups;       // Of rows, by their lengths.
  std::vector<size_t> used(columns.size());
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<int64_t> lengths(columns.size());
    for (size_t i = 0; i < columns.size(); ++i) {
      const FieldSpec& spec = ports_.inputs[i].spec;
      lengths[i] = spec.varies ? columns[i].lengths[row] : 0;
      used[i] +=
          cells[row]
              .emplace_back(columns[i].values.subspan(used[i], data::BytesOf(spec, lengths[i])))
              .size();
    }
    groups[lengths].push_back(row);
  }
  std::vector<std::pair<const std::vector<int64_t>*, std::span<const int64_t>>> batches;
  for (const auto& [lengths, members] : groups) {
    for (std::span left(members); !left.empty(); left = left.subspan(batches.back().second.size()))
      batches.emplace_back(&lengths, left.first(NextBatchSize(std::ssize(left))));
  }
  std::vector<std::vector<std::vector<float>>> outputs(batches.size());
  Spread(batches.size(), rows, [&](size_t batch) {
    const auto& [lengths, members] = batches[batch];
    std::vector<std::vector<std::byte>> values(columns.size());
    std::vector<std::vector<int64_t>> repeated(columns.size());
    std::vector<Column> own(columns.size());
    for (size_t i = 0; i < columns.size(); ++i) {
      for (const int64_t row : members)
        values[i].insert(values[i].end(), cells[row][i].begin(), cells[row][i].end());
      repeated[i].assign(members.size(), (*lengths)[i]);
      own[i] = {values[i], repeated[i]};
    }
    outputs[batch] = Compute(std::ssize(members), own);
  });
  std::vector<FieldValues> results(ports_.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    std::vector<std::span<const float>> by_row(rows);
    for (size_t batch = 0; batch < batches.size(); ++batch) {
      const size_t width = outputs[batch][i].size() / batches[batch].second.size();
      for (size_t at = 0; const int64_t row : batches[batch].second)
        by_row[row] = std::span(outputs[batch][i]).subspan(width * at++, width);
    }
    const FieldSpec& spec = ports_.outputs[i].spec;
    for (const std::span<const float> values : by_row) {
      Require(spec.varies || std::ssize(values) == spec.shape.elements(),
              "the net's output changes its size with the length");
      results[i].reals.insert(results[i].reals.end(), values.begin(), values.end());
      if (spec.varies)
        results[i].lengths.push_back(std::ssize(values) / spec.shape.Sample().elements());
    }
  }
  return results;
}

std::vector<FieldValues> Predictors::Run(int64_t rows, std::span<const Column> columns) {
  if (std::ranges::any_of(ports_.inputs, &InputPort::unpadded)) return RunByLengths(rows, columns);
  struct Batch {
    int64_t rows;
    std::vector<Column> columns = {};
    std::vector<std::span<float>> results = {};
  };
  std::vector<FieldValues> results(ports_.outputs.size());
  // What the batches so far have left of the columns and of the results.
  Batch left{rows, {columns.begin(), columns.end()}};
  for (size_t i = 0; i < results.size(); ++i) {
    const OutputPort& port = ports_.outputs[i];
    const std::span<const int64_t> lengths = columns[port.lengths_from].lengths;
    if (port.spec.varies) results[i].lengths.assign(lengths.begin(), lengths.end());
    results[i].reals.resize(CountValues(port.spec, rows, lengths));
    left.results.emplace_back(results[i].reals);
  }
  const auto take = [](auto& all, size_t count) {
    return std::exchange(all, all.subspan(count)).first(count);
  };
  std::vector<Batch> batches;
  while (left.rows > 0) {
    Batch& batch = batches.emplace_back(Batch{NextBatchSize(left.rows)});
    left.rows -= batch.rows;
    for (size_t i = 0; i < columns.size(); ++i) {
      const FieldSpec& spec = ports_.inputs[i].spec;
      const std::span<const int64_t> lengths =
          take(left.columns[i].lengths, spec.varies ? batch.rows : 0);
      const size_t bytes = CountValues(spec, batch.rows, lengths) * SizeOf(data::DTypeOf(spec));
      batch.columns.push_back(
          {take(left.columns[i].values, bytes), lengths, columns[i].must_be_finite});
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const OutputPort& port = ports_.outputs[i];
      batch.results.push_back(
          take(left.results[i],
               CountValues(port.spec, batch.rows, batch.columns[port.lengths_from].lengths)));
    }
  }
  Spread(batches.size(), rows,
         [&](size_t i) { RunBatch(batches[i].rows, batches[i].columns, batches[i].results); });
  return results;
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
