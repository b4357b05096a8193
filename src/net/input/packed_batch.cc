#include "net/input/packed_batch.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/check.h"

namespace singa {
namespace {

using PackingBucket = ops::Packing::Bucket;

void AddRow(PackingBucket& sizes, int64_t tokens, bool full) {
  sizes.tokens += tokens;
  sizes.queries = sizes.keys = std::max(sizes.keys, tokens);
  sizes.full = sizes.full && full;
}

}  // namespace

Tensor PackedBatch::Staged::Upload() {
  if (host.empty()) return {};
  Tensor used = memory.Slice(0, 0, std::ssize(host));
  used.Upload(std::as_bytes(std::span(host)));
  host.clear();
  return used;
}

PackedBatch::PackedBatch(const graph::OpGraph& graph, const graph::PackedInputs& inputs,
                         const Options& options, const std::shared_ptr<Device>& device)
    : options_(options),
      batch_rows_(inputs.tokens.front()->shape[0]),
      on_gpu_(device->asynchronous()),
      graph_(graph, inputs, options.capacity, packing_) {
  packing_.length = options.length;
  for (auto* segments : {&segments_, &packing_.segments}) segments->reserve(batch_rows_ + 1);
  for (Staged* staged : {&ids_, &positions_, &rows_, &starts_, &scored_, &labels_}) {
    const int64_t room = staged == &starts_ ? batch_rows_ + 1 : options.capacity;
    staged->host.reserve(room);
    staged->memory = Tensor::Empty({room}, device);
  }
}

/// It ends before the first label of any row.
int64_t PackedBatch::SharedPrefixOf(std::span<const float> tokens,
                                    std::span<const float> labels) const {
  const int64_t length = options_.length;
  int64_t shared = options_.shares_prefix && std::ssize(tokens) > length ? length : 0;
  for (int64_t first = 0; first < std::ssize(tokens); first += length) {
    int64_t same = 0;
    while (same < shared && tokens[first + same] == tokens[same] && labels[first + same] < 0)
      ++same;
    shared = same;
  }
  return shared;
}

void PackedBatch::PackRows(std::span<const float> tokens, std::span<const float> labels) {
  const int64_t length = options_.length;
  const int64_t shared = shared_ = SharedPrefixOf(tokens, labels);
  if (shared > 0) Add(0, 0, tokens.first(shared), false);
  for (int64_t row = 0; row * length < std::ssize(tokens); ++row) {
    const std::span<const float> own = labels.subspan(row * length, length);
    int64_t end = shared;
    for (int64_t position = shared; position < length; ++position) {
      if (own[position] < 0) continue;
      scored_.host.push_back(static_cast<float>(std::ssize(ids_.host) + position - shared));
      labels_.host.push_back(own[position]);
      end = position + 1;
    }
    Add(row, shared, tokens.subspan(row * length + shared, end - shared), false);
  }
  Commit();
}

void PackedBatch::PackLengths(std::span<const float> lengths) {
  for (int64_t row = 0; row < std::ssize(lengths); ++row)
    AddSegment(row, 0, static_cast<int64_t>(lengths[row]));
  Commit();
}

void PackedBatch::CoverLabels(std::span<const float> labels) {
  PackingBucket sizes{.full = true};
  for (; !labels.empty(); labels = labels.subspan(options_.length)) {
    int64_t end = 0;
    for (int64_t position = 0; position < options_.length; ++position) {
      if (labels[position] < 0) continue;
      ++sizes.scored;
      end = position + 1;
    }
    AddRow(sizes, end, end == options_.length);
  }
  Cover(sizes);
}

void PackedBatch::CoverLengths(std::span<const float> lengths) {
  PackingBucket sizes{.full = true};
  for (const float length : lengths)
    AddRow(sizes, static_cast<int64_t>(length), static_cast<int64_t>(length) == options_.length);
  Cover(sizes);
}

void PackedBatch::Cover(const PackingBucket& sizes) {
  const PackingBucket known = covered_.value_or(sizes);
  covered_ = {std::max(known.tokens, sizes.tokens), std::max(known.scored, sizes.scored),
              std::max(known.queries, sizes.queries), std::max(known.keys, sizes.keys),
              known.full && sizes.full};
}

void PackedBatch::AddSegment(int64_t row, int64_t position, int64_t size) {
  const int64_t begin = std::ssize(positions_.host);
  Require<Error>(size > 0 && begin + size <= capacity(),
                 "cannot pack {} more tokens after {} of {}", size, begin, capacity());
  segments_.push_back({row, begin, begin + size, position});
  rows_.host.insert(rows_.host.end(), size, static_cast<float>(row));
  for (int64_t i = 0; i < size; ++i) positions_.host.push_back(static_cast<float>(position + i));
}

void PackedBatch::Add(int64_t row, int64_t position, std::span<const float> tokens, bool scored) {
  AddSegment(row, position, std::ssize(tokens));
  ids_.host.insert(ids_.host.end(), tokens.begin(), tokens.end());
  if (scored) scored_.host.push_back(static_cast<float>(segments_.back().end - 1));
}

PackingBucket PackedBatch::Measure() const {
  const int64_t tokens = std::ssize(positions_.host);
  PackingBucket sizes{
      .tokens = tokens,
      .scored = std::ssize(scored_.host),
      .full = !options_.generates && shared_ == 0 && tokens == batch_rows_ * options_.length};
  for (const ops::Packing::Segment& segment : segments_) {
    const int64_t end = segment.position + segment.size();
    sizes.queries = std::max(sizes.queries, options_.generates ? segment.size() : end);
    sizes.keys = std::max(sizes.keys, end);
  }
  return sizes;
}

PackingBucket PackedBatch::Round(const PackingBucket& sizes) const {
  const int64_t length = packing_.BucketLengthFor(sizes.keys);
  // A prompt is read only once, so there is nothing to replay.
  if (options_.generates)
    return sizes.queries > 1 ? sizes : PackingBucket{batch_rows_, batch_rows_, 1, length};
  const int64_t tokens = ops::Packing::RoundUp(sizes.tokens, 4);
  return {tokens, std::min(tokens, ops::Packing::RoundUp(sizes.scored, 2)), length, length,
          sizes.full};
}

/// Filler repeats the real tokens, so that it adds no long sum to one row of an embedding.
void PackedBatch::AddFiller(const PackingBucket& bucket) {
  const auto tokens = static_cast<size_t>(std::min(bucket.tokens, capacity()));
  for (Staged* staged : {&ids_, &positions_}) {
    for (size_t i = 0; !staged->host.empty() && staged->host.size() < tokens; ++i)
      staged->host.push_back(staged->host[i]);
  }
  rows_.host.resize(tokens, -1);
  while (std::ssize(scored_.host) < std::min(bucket.scored, capacity()))
    scored_.host.push_back(static_cast<float>(scored_.host.size()));
  if (!options_.generates) labels_.host.resize(scored_.host.size(), -1);
}

void PackedBatch::Commit() {
  Cover(Measure());
  packing_.bucket = std::exchange(covered_, std::nullopt).value_or(PackingBucket());
  if (on_gpu_) {
    packing_.bucket = Round(packing_.bucket);
    AddFiller(packing_.bucket);
  }
  // A row without a segment is empty, and ends where the one before it does.
  starts_.host.assign(batch_rows_ + 1, static_cast<float>(std::exchange(shared_, 0)));
  for (const ops::Packing::Segment& segment : segments_)
    starts_.host[segment.row + 1] = static_cast<float>(segment.end);
  std::partial_sum(starts_.host.begin(), starts_.host.end(), starts_.host.begin(),
                   std::ranges::max);

  const int64_t count = std::ssize(positions_.host);
  packing_.segments.swap(segments_);
  segments_.clear();
  if (!ids_.host.empty()) tokens_ = ids_.Upload().Reshape({1, count});
  packing_.positions = positions_.Upload();
  packing_.rows = rows_.Upload();
  packing_.starts = starts_.Upload();
  packing_.scored = scored_.Upload();
  packing_.labels = labels_.Upload();
  graph_.Resize(count);
}

}  // namespace singa
