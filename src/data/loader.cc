#include "data/loader.h"

#include <algorithm>

#include "core/random.h"

namespace singa::data {

Loader::Loader(std::shared_ptr<const Dataset> dataset, const Options& options)
    : dataset_(std::move(dataset)), options_(options) {
  // Waking the reader takes a core from the step, so small batches are read many at a time.
  constexpr size_t kRingBytes = size_t{4} << 20;
  const Labels& labels = dataset_->info().labels;
  const Batch empty{
      std::vector<std::byte>(options.batch_size * dataset_->sample_bytes()),
      std::vector<float>(labels.values.empty() ? 0 : options.batch_size * labels.shape.elements())};
  ring_.assign(options.prefetch ? std::clamp<size_t>(kRingBytes / empty.samples.size(), 2, 64) : 1,
               empty);
}

Loader::~Loader() { Stop(); }

const Loader::Batch& Loader::Get(int64_t position) {
  if (!options_.prefetch) {
    Fill(position, ring_.front());
    return ring_.front();
  }
  if (position != next_position_) {
    Stop();
    filled_ = taken_ = 0;
    stopping_ = false;
    failure_ = nullptr;
    reader_ = std::thread(&Loader::ReadAhead, this, position);
  }
  next_position_ = -1;

  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return filled_ > taken_ || failure_; });
  if (filled_ == taken_) std::rethrow_exception(failure_);
  const Batch& batch = ring_[taken_++ % ring_.size()];
  if (filled_ - taken_ < ring_.size() / 2) changed_.notify_all();
  next_position_ = position + options_.batch_size;
  return batch;
}

void Loader::Fill(int64_t position, Batch& batch) const {
  const Dataset::Info& info = dataset_->info();
  const size_t sample_bytes = dataset_->sample_bytes();
  const size_t labels_each = batch.labels.size() / options_.batch_size;
  for (int64_t row = 0; row < options_.batch_size; ++row) {
    int64_t index = (position + row) % info.size;
    if (options_.shuffle_key) {
      const int64_t epoch = (position + row) / info.size;
      index = RandomPermutation(*options_.shuffle_key, epoch, info.size, index);
    }
    dataset_->Read(index, std::span(batch.samples).subspan(row * sample_bytes, sample_bytes));
    std::copy_n(info.labels.values.data() + index * labels_each, labels_each,
                batch.labels.data() + row * labels_each);
  }
}

void Loader::ReadAhead(int64_t position) {
  std::unique_lock lock(mutex_);
  for (;; position += options_.batch_size) {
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
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  reader_.join();
}

}  // namespace singa::data
