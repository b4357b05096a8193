#include "data/loader.h"

#include <unistd.h>

#include <algorithm>

#include "core/check.h"
#include "core/random.h"
#include "core/system/parallel.h"
#include "core/text.h"
#include "data/fields.h"

namespace singa::data {

Loader::Loader(std::shared_ptr<const Dataset> dataset, const Options& options)
    : dataset_(std::move(dataset)), options_(options) {
  // Waking the reader takes a core from the step, so small batches are read many at a time.
  constexpr size_t kRingBytes = size_t{4} << 20;
  const Labels& labels = dataset_->info().labels;
  const Rows rows = options.rows.value_or(Rows{0, options.batch_size, options.batch_size});
  const size_t count = options.batch_size / rows.period * rows.count;
  const std::vector<FieldSpec>& fields = dataset_->info().fields;
  size_t bytes = count * dataset_->sample_bytes();
  if (labels.masks()) bytes += options.batch_size * labels.shape.elements() * sizeof(float);
  for (const FieldSpec& field : fields) bytes += options.batch_size * BytesOf(field);
  ring_.resize(options.prefetch ? std::clamp<size_t>(kRingBytes / std::max<size_t>(bytes, 1), 2, 64)
                                : 1);
  try {
    for (Batch& batch : ring_) {
      batch.indices.resize(options.batch_size);
      batch.samples.resize(count * dataset_->sample_bytes());
      for (const FieldSpec& field : fields) {
        batch.fields.push_back({std::vector<std::byte>(options.batch_size * BytesOf(field)),
                                std::vector<float>(options.batch_size)});
      }
      batch.labels.resize(dataset_->info().labelled() ? options.batch_size * labels.shape.elements()
                                                      : 0);
    }
    wanted_.resize(count);
    for (size_t i = 0; i < count; ++i)
      wanted_[i] = i / rows.count * rows.period + rows.first + i % rows.count;
  } catch (const std::bad_alloc&) {
    Fail<OutOfMemoryError>("out of memory: {} requested to hold {} steps of {} samples each",
                           FormatBytes(ring_.size() * bytes), ring_.size(), options.batch_size);
  }
}

Loader::~Loader() { Stop(); }

const Loader::Batch& Loader::Get(int64_t position) {
  const auto start = std::chrono::steady_clock::now();
  const Batch& batch = Fetch(position);
  waited_ += std::chrono::steady_clock::now() - start;
  return batch;
}

const Loader::Batch& Loader::Fetch(int64_t position) {
  if (current_ != nullptr && position + stride() == next_position_) return *current_;
  current_ = nullptr;
  if (!options_.prefetch) {
    Fill(position, ring_.front());
    next_position_ = position + stride();
    return *(current_ = &ring_.front());
  }
  if (position != next_position_ || reader_process_ != getpid()) {
    Stop();
    reader_process_ = getpid();
    filled_ = taken_ = 0;
    stopping_ = false;
    failure_ = nullptr;
    reader_ = std::thread(&Loader::ReadAhead, this, position);
  }
  next_position_ = -1;

  std::unique_lock lock(mutex_);
  starved_ = filled_ == taken_;
  changed_.wait(lock, [this] { return filled_ > taken_ || failure_; });
  if (filled_ == taken_) std::rethrow_exception(failure_);
  current_ = &ring_[taken_++ % ring_.size()];
  if (filled_ - taken_ < ring_.size() / 2) changed_.notify_all();
  next_position_ = position + stride();
  return *current_;
}

void Loader::ChooseSamples(int64_t position, std::span<int64_t> indices) const {
  const int64_t size = dataset_->info().size;
  const bool varies = options_.shuffle_key || dataset_->info().always_varies;
  int64_t epoch = position / size;
  int64_t place = position % size;
  for (auto index = indices.begin(); index != indices.end(); ++epoch, place = 0) {
    const RandomPermutation shuffled(options_.shuffle_key.value_or(0), epoch, size);
    const int64_t variant =
        Philox(options_.shuffle_key.value_or(0), epoch, UINT64_MAX).a % dataset_->info().variants;
    for (; index != indices.end() && place < size; ++index, ++place) {
      *index = (varies ? variant * size : 0) + (options_.shuffle_key ? shuffled(place) : place);
    }
  }
}

void Loader::Fill(int64_t position, Batch& batch) {
  constexpr size_t kLookAhead = 4;
  const std::span<int64_t> indices = batch.indices;
  ChooseSamples(position, indices);
  if (dataset_->info().costly) {
    const bool any_work = !wanted_.empty() || dataset_->info().labels.masks();
    const int threads = std::max(options_.threads, starved_ ? options_.idle_threads : 1);
    ParallelFor(std::ssize(indices), any_work ? threads : 1,
                [&](int64_t row) { FillCostlyRow(row, batch); });
  } else {
    for (size_t row = 0; row < indices.size(); ++row) ReadLabels(row, batch);
    for (size_t i = 0; i < wanted_.size(); ++i) {
      if (i + kLookAhead < wanted_.size()) dataset_->Anticipate(indices[wanted_[i + kLookAhead]]);
      ReadSample(i, batch);
    }
  }
  for (size_t field = 0; field < batch.fields.size(); ++field) {
    auto& [values, lengths] = batch.fields[field];
    const size_t each = values.size() / indices.size();
    for (size_t i = 0; i < indices.size(); ++i) {
      lengths[i] = static_cast<float>(
          dataset_->ReadField(indices[i], field, std::span(values).subspan(i * each, each)));
    }
  }
}

void Loader::ReadLabels(size_t row, Batch& batch) const {
  const size_t each = batch.labels.size() / batch.indices.size();
  if (each > 0)
    dataset_->ReadLabels(batch.indices[row], std::span(batch.labels).subspan(row * each, each));
}

void Loader::ReadSample(size_t slot, Batch& batch) const {
  const size_t each = dataset_->sample_bytes();
  dataset_->Read(batch.indices[wanted_[slot]], std::span(batch.samples).subspan(slot * each, each));
}

void Loader::FillCostlyRow(size_t row, Batch& batch) const {
  const int64_t size = dataset_->info().size;
  const auto slot = std::ranges::lower_bound(wanted_, row);
  for (int64_t tried = 1;; ++tried) {
    try {
      ReadLabels(row, batch);
      if (slot != wanted_.end() && *slot == row) ReadSample(slot - wanted_.begin(), batch);
      return;
    } catch (const SkippedSample&) {
      if (tried == size) throw;
      int64_t& index = batch.indices[row];
      index = index / size * size + (index + 1) % size;
    }
  }
}

void Loader::ReadAhead(int64_t position) {
  std::unique_lock lock(mutex_);
  for (;; position += stride()) {
    changed_.wait(lock, [this] { return stopping_ || filled_ - taken_ + 1 < ring_.size(); });
    if (stopping_) return;
    Batch& batch = ring_[filled_ % ring_.size()];
    lock.unlock();
    std::exception_ptr failure;
    try {
      Fill(position, batch);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    changed_.notify_all();
    if (failure) return;
    ++filled_;
  }
}

void Loader::Stop() {
  if (!reader_.joinable()) return;
  if (reader_process_ != getpid()) {  // A child after fork lacks the reader, which may hold these.
    std::construct_at(&reader_);
    std::construct_at(&mutex_);
    std::construct_at(&changed_);
    return;
  }
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  reader_.join();
}

}  // namespace singa::data
