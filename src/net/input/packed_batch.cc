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

PackedBatch::PackedBatch(const graph::OpGraph& graph, graph::Value& tokens, const Options& options,
                         const std::shared_ptr<Device>& device)
    : options_(options), graph_(graph, tokens, options.capacity, packing_) {
  packing_.length = options.length;
  for (auto* segments : {&segments_, &packing_.segments}) segments->reserve(tokens.shape[0] + 1);
  for (Staged* staged : {&ids_, &positions_, &scored_, &labels_}) {
    staged->host.reserve(options.capacity);
    staged->memory = Tensor::Empty({options.capacity}, device);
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

void PackedBatch::Add(int64_t row, int64_t position, std::span<const float> tokens, bool scored) {
  const int64_t begin = std::ssize(ids_.host);
  const int64_t end = begin + std::ssize(tokens);
  Require<Error>(begin < end && end <= capacity(), "cannot pack {} more tokens after {} of {}",
                 tokens.size(), begin, capacity());
  segments_.push_back({row, begin, end, position});
  ids_.host.insert(ids_.host.end(), tokens.begin(), tokens.end());
  for (int64_t i = 0; i < end - begin; ++i)
    positions_.host.push_back(static_cast<float>(position + i));
  if (scored) scored_.host.push_back(static_cast<float>(end - 1));
}

void PackedBatch::Commit() {
  const int64_t count = std::ssize(ids_.host);
  packing_.segments.swap(segments_);
  segments_.clear();
  tokens_ = ids_.Upload().Reshape({1, count});
  packing_.positions = positions_.Upload();
  packing_.scored = scored_.Upload();
  packing_.labels = labels_.Upload();
  graph_.Resize(count);
}

}  // namespace singa
