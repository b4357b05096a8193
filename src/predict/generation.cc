#include "predict/generation.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/check.h"
#include "core/random.h"
#include "data/catalog.h"
#include "data/format.h"
#include "data/text/tokenizer/tokenizer.h"
#include "net/layer_state.h"
#include "ops/sequence/decode_state.h"

namespace singa {
namespace {

constexpr int64_t kMostTokens = 1'000'000'000;

bool IsPerPosition(const Layer* layer) {
  return layer->role() == LayerRole::kData || layer->ToProto().softmax_conf().per_position() ||
         layer->state().traits.per_position;
}

/// Gives the probabilities of the next token for a text that only grows.
class Decoder {
 public:
  Decoder(const NeuralNet& shapes, const BuildDecoder& build, bool cache, int64_t most_tokens)
      : build_(build) {
    DecodeState& state = *state_;
    state.trained_length = shapes.layers().front()->shape()[1];
    if (std::ranges::all_of(shapes.layers(), IsPerPosition)) {
      NetOf(1);  // Its layers say what their capacity is.
    } else {
      state.capacity = state.trained_length;
      cache = false;
    }
    state.cached = cache;
    if (!cache) nets_.clear();
    whole_length_ = state.capacity > 0 ? state.capacity : most_tokens;
  }

  /// Where the layers can take no more, it starts again from the later half.
  std::vector<float> Next(std::span<const float> tokens) {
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
      const Tensor probabilities = Run(window.subspan(state.position, count));
      state.position += count;
      if (state.position == std::ssize(window))
        return probabilities.Select(0, count - 1).ToVector();
    }
  }

 private:
  NeuralNet& NetOf(int64_t length) {
    std::shared_ptr<NeuralNet>& net = nets_[length];
    state_->length = length;
    if (!net) net = build_(state_);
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

/// `unit` is in (0, 1). Of equally likely tokens, the later counts as the likelier.
int64_t Choose(std::span<const float> probabilities, const GenerateOptions& options, double unit) {
  Require<Error>(std::ranges::all_of(probabilities, [](float p) { return std::isfinite(p); }),
                 "the model's result is not finite");
  std::vector<int64_t> ids(probabilities.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto likelier = [&](int64_t a, int64_t b) {
    return std::pair(probabilities[a], a) > std::pair(probabilities[b], b);
  };
  const int64_t best = *std::min_element(ids.begin(), ids.end(), likelier);
  if (options.temperature == 0 || probabilities[best] == 0) return best;
  if (options.top_k > 0 && options.top_k < std::ssize(ids)) {
    std::nth_element(ids.begin(), ids.begin() + options.top_k, ids.end(), likelier);
    ids.resize(options.top_k);
    std::sort(ids.begin(), ids.end());  // So that rounding cannot change their order.
  }
  std::vector<double> totals;
  totals.reserve(ids.size());
  for (const int64_t id : ids) {
    const double weight = std::pow(static_cast<double>(probabilities[id]) / probabilities[best],
                                   1 / options.temperature);
    totals.push_back((totals.empty() ? 0 : totals.back()) + weight);
  }
  return ids[std::ranges::lower_bound(totals, unit * totals.back()) - totals.begin()];
}

std::vector<float> FirstTokens(const data::Vocabulary& vocabulary, const std::string& prompt) {
  std::vector<int32_t> ids = vocabulary.Encode(prompt, "the prompt");
  if (const data::Tokenizer* tokenizer = vocabulary.tokenizer();
      ids.empty() && tokenizer != nullptr)
    ids = {tokenizer->Find("<|endoftext|>").value_or(0)};
  if (ids.empty() && vocabulary.symbols().find('\n') != std::string::npos)
    ids = vocabulary.Encode("\n", "");
  if (ids.empty()) ids = {0};
  return {ids.begin(), ids.end()};
}

}  // namespace

std::string GenerateText(const NeuralNet& shapes, const BuildDecoder& build,
                         const std::string& source, const GenerateOptions& options) {
  Require(options.length >= 0 && options.length <= kMostTokens,
          "the length is {}, and must be from 0 to {}", options.length, kMostTokens);
  Require(options.top_k >= 0, "top-k is {}, and must be at least 0", options.top_k);
  Require(options.temperature >= 0 && std::isfinite(options.temperature),
          "the temperature is {}, and must be finite and at least 0", options.temperature);
  const Layer& input = *shapes.layers().front();
  const Layer& output = *shapes.layers().back();
  const auto vocabulary =
      data::IsText(input.ToProto()) ? shapes.setup().data->VocabularyOf(input.ToProto()) : nullptr;
  Require(vocabulary && output.state().probabilities == Probabilities::kSoftmax &&
              output.shape().rank() == 3 && output.shape()[1] == input.shape()[1] &&
              output.shape()[2] >= vocabulary->size(),
          "{}: this model cannot generate; that takes a kTextInput, and a kSoftmaxLoss on scores "
          "for each position, in a net that is not unrolled",
          source);

  std::vector<float> tokens = FirstTokens(*vocabulary, options.prompt);
  Decoder decoder(shapes, build, options.cache, std::ssize(tokens) + options.length);
  const uint64_t key = RandomKey(options.seed, "generate");
  std::string text;
  for (int64_t i = 0; i < options.length; ++i) {
    const std::vector<float> probabilities = decoder.Next(tokens);
    const int64_t id =
        Choose(std::span(probabilities).first(vocabulary->size()), options, RandomUniform(key, i));
    tokens.push_back(static_cast<float>(id));
    const std::string piece = vocabulary->Decode(id);
    text += piece;
    if (options.on_token) options.on_token(piece);
  }
  return text;
}

}  // namespace singa
