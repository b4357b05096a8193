#include "net/input/packed_batch.h"

#include <algorithm>

#include "core/check.h"

namespace singa {

Tensor PackedBatch::Staged::Upload() {
  if (host.empty()) return {};
  Tensor used = memory.Slice(0, 0, std::ssize(host));
  used.Upload(std::as_bytes(std::span(host)));
  host.clear();
  return used;
}

PackedBatch::PackedBatch(const graph::OpGraph& graph, const graph::PackedInputs& inputs,
                         const Options& options, const std::shared_ptr<Device>& device)
    : options_(options), graph_(graph, inputs, options.capacity, packing_) {
  packing_.length = options.length;
  const int64_t rows = inputs.tokens.front()->shape[0];
  for (auto* segments : {&segments_, &packing_.segments}) segments->reserve(rows + 1);
  for (Staged* staged : {&ids_, &positions_, &starts_, &scored_, &labels_}) {
    const int64_t room = staged == &starts_ ? rows + 1 : options.capacity;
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
  const int64_t shared = SharedPrefixOf(tokens, labels);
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
  starts_.host.push_back(0);
  for (int64_t row = 0; row < std::ssize(lengths); ++row) {
    AddSegment(row, 0, static_cast<int64_t>(lengths[row]));
    starts_.host.push_back(static_cast<float>(segments_.back().end));
  }
  Commit();
}

void PackedBatch::AddSegment(int64_t row, int64_t position, int64_t size) {
  const int64_t begin = std::ssize(positions_.host);
  Require<Error>(size > 0 && begin + size <= capacity(),
                 "cannot pack {} more tokens after {} of {}", size, begin, capacity());
  segments_.push_back({row, begin, begin + size, position});
  for (int64_t i = 0; i < size; ++i) positions_.host.push_back(static_cast<float>(position + i));
}

void PackedBatch::Add(int64_t row, int64_t position, std::span<const float> tokens, bool scored) {
  AddSegment(row, position, std::ssize(tokens));
  ids_.host.insert(ids_.host.end(), tokens.begin(), tokens.end());
  if (scored) scored_.host.push_back(static_cast<float>(segments_.back().end - 1));
}

bool PackedBatch::IsFull(int64_t rows) const {
  const int64_t tokens = rows * options_.length;
  return packing_.positions.size() == tokens &&
         (!packing_.scored.defined() || packing_.scored.size() == tokens);
}

void PackedBatch::Commit() {
  const int64_t count = std::ssize(positions_.host);
  packing_.segments.swap(segments_);
  segments_.clear();
  if (!ids_.host.empty()) tokens_ = ids_.Upload().Reshape({1, count});
  packing_.positions = positions_.Upload();
  packing_.starts = starts_.Upload();
  packing_.scored = scored_.Upload();
  packing_.labels = labels_.Upload();
  graph_.Resize(count);
}

}  // namespace singa
