#include "predict/decoder.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "net/input/input_layer.h"
#include "net/layer_state.h"
#include "ops/runtime/queue.h"
#include "ops/sequence/decode_state.h"

namespace singa {
namespace {

class SingleDecoder final : public Decoder {
 public:
  SingleDecoder(const NeuralNet& shapes, const BuildDecoder& build, SingleDecoderOptions options)
      : build_(build) {
    DecodeState& state = *state_;
    state.trained_length = options.window;
    if (CanBeCached(shapes)) {
      NetOf(1);  // Its layers say what their capacity is.
    } else {
      state.capacity = state.trained_length;
      options.cache = false;
    }
    state.cached = options.cache;
    if (!options.cache) nets_.clear();
    whole_length_ = state.capacity > 0 ? state.capacity : options.most_tokens;
  }

  void Next(std::span<const std::vector<float>* const> texts, const OnScores& on_scores) override {
    std::vector<float> scores = ResultAfter(*texts.front());
    if (!state_->gives_scores) {
      for (float& probability : scores) probability = std::log(probability);
    }
    on_scores(0, scores);
  }

 private:
  std::vector<float> ResultAfter(std::span<const float> tokens) {
    DecodeState& state = *state_;
    const int64_t size = std::ssize(tokens);
    if (state.capacity > 0 && size - first_ > state.capacity) {
      first_ = size - (std::exchange(started_, true) ? (state.capacity + 1) / 2 : state.capacity);
      state.position = 0;
    }
    started_ = true;
    const std::span<const float> window = tokens.subspan(first_);
    if (!state.cached) {
      std::vector<float> padded(window.begin(), window.end());
      padded.resize(whole_length_);
      return Run(padded).Select(0, std::ssize(window) - 1).ToVector();
    }
    constexpr int64_t kAtOnce = 32;
    for (;;) {
      const int64_t count = std::ssize(window) - state.position >= kAtOnce ? kAtOnce : 1;
      const Tensor results = Run(window.subspan(state.position, count));
      state.position += count;
      if (state.position == std::ssize(window)) return results.Select(0, count - 1).ToVector();
    }
  }

  NeuralNet& NetOf(int64_t length) {
    std::shared_ptr<NeuralNet>& net = nets_[length];
    state_->length = length;
    if (!net) net = build_(1, state_);
    return *net;
  }

  Tensor Run(std::span<const float> tokens) {
    NeuralNet& net = NetOf(std::ssize(tokens));
    net.Feed(0, tokens);
    net.Forward(false);
    return net.layers().back()->data().Select(0, 0);
  }

  const BuildDecoder& build_;
  const std::shared_ptr<DecodeState> state_ = std::make_shared<DecodeState>();
  std::map<int64_t, std::shared_ptr<NeuralNet>> nets_;  // By length.
  int64_t whole_length_ = 0;
  int64_t first_ = 0;  // The first token that the net sees.
  bool started_ = false;
};

/// Each pass takes as many of the tokens that the caches lack as the net has room for.
class BatchDecoder final : public Decoder {
 public:
  BatchDecoder(std::shared_ptr<NeuralNet> net, Tensor scores)
      : net_(std::move(net)),
        batch_(*dynamic_cast<InputLayer&>(*net_->layers().front()).packed()),
        scores_(std::move(scores)),
        cached_(scores_.shape()[0]),
        host_(scores_.shape()[1]) {}

  void Next(std::span<const std::vector<float>* const> texts, const OnScores& on_scores) override {
    int64_t room = batch_.capacity();
    std::vector<size_t> ended;  // The texts whose last token is in this pass.
    const auto run = [&] {
      batch_.Commit();
      Forward();
      for (int64_t i = 0; i < std::ssize(ended); ++i) {
        scores_.Select(0, i).Download(std::as_writable_bytes(std::span(host_)));
        on_scores(ended[i], host_);
      }
      ended.clear();
      room = batch_.capacity();
    };
    for (size_t text = 0; text < texts.size(); ++text) {
      int64_t left = texts[text] != nullptr ? std::ssize(*texts[text]) - cached_[text] : 0;
      while (left > 0) {
        const int64_t count = std::min(left, room);
        left -= count;
        room -= count;
        batch_.Add(static_cast<int64_t>(text), cached_[text],
                   std::span(*texts[text]).subspan(cached_[text], count), left == 0);
        cached_[text] += count;
        if (left == 0) ended.push_back(text);
        if (room == 0) run();
      }
    }
    if (room < batch_.capacity()) run();
  }

 private:
  /// A GPU records the second pass that decodes for a bucket, and replays it from then on.
  void Forward() {
    const ops::Packing::Bucket& bucket = batch_.packing().bucket;
    const auto work = [this] { net_->Forward(false); };
    if (may_record_ && bucket.queries == 1) {
      auto [entry, fresh] = recordings_.try_emplace(bucket);
      try {
        if (!fresh && !entry->second)
          entry->second = ops::RecordedWork::Make(*net_->options().device, work);
      } catch (const Error&) {
        may_record_ = false;  // Nothing has run, and a real fault shows again below.
      }
      if (entry->second) {
        entry->second->Replay();
        return;
      }
    }
    work();
  }

  std::shared_ptr<NeuralNet> net_;
  PackedBatch& batch_;
  Tensor scores_;
  std::vector<int64_t> cached_;  // How many tokens of each text the caches hold.
  std::vector<float> host_;
  bool may_record_ = net_->options().device->asynchronous();
  std::map<ops::Packing::Bucket, std::unique_ptr<ops::RecordedWork>> recordings_;
};

}  // namespace

bool CanBeCached(const NeuralNet& shapes) {
  return std::ranges::all_of(shapes.layers(), [](const Layer* layer) {
    return layer->role() == LayerRole::kData || layer->ToProto().softmax_conf().per_position() ||
           layer->state().traits.per_position;
  });
}

std::unique_ptr<Decoder> MakeBatchDecoder(const BuildDecoder& build, int64_t texts,
                                          int64_t capacity) {
  constexpr int64_t kTokensAtOnce = 512;
  const auto state = std::make_shared<DecodeState>();
  state->length = std::clamp<int64_t>(kTokensAtOnce / texts, 1, capacity);
  state->trained_length = capacity;
  state->scores.emplace();
  std::shared_ptr<NeuralNet> net = build(texts, state);
  if (!state->scores) return nullptr;
  return std::make_unique<BatchDecoder>(std::move(net), *state->scores);
}

std::unique_ptr<Decoder> MakeSingleDecoder(const NeuralNet& shapes, const BuildDecoder& build,
                                           const SingleDecoderOptions& options) {
  return std::make_unique<SingleDecoder>(shapes, build, options);
}

}  // namespace singa
