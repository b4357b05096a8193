#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "net/net_setup.h"

namespace singa {

/// Builds the net that predicts, for so many texts.
using BuildDecoder =
    std::function<std::shared_ptr<NeuralNet>(int64_t rows, const std::shared_ptr<DecodeState>&)>;

/// Gives the scores of the next token for texts that only grow.
class Decoder {
 public:
  /// It may change the scores, which last as long as the call.
  using OnScores = std::function<void(size_t text, std::span<float> scores)>;

  virtual ~Decoder() = default;

  /// Calls `on_scores` for each text that is not null. Those must have grown since the last call.
  virtual void Next(std::span<const std::vector<float>* const> texts,
                    const OnScores& on_scores) = 0;
};

/// Whether no layer of the net mixes positions, except through a cache.
bool CanBeCached(const NeuralNet& shapes);

/// Returns one that computes so many texts together, each of at most `capacity` tokens, or null if
/// the net cannot be packed.
std::unique_ptr<Decoder> MakeBatchDecoder(const BuildDecoder& build, int64_t texts,
                                          int64_t capacity);

struct SingleDecoderOptions {
  int64_t window = 0;       ///< The most tokens that attention can take.
  int64_t most_tokens = 0;  ///< In the text.
  bool cache = true;
};

/// Returns one for a single text and any net, of which `shapes` has the layers. Where those can
/// take no more, it starts again from the later half. `build` must outlive it.
std::unique_ptr<Decoder> MakeSingleDecoder(const NeuralNet& shapes, const BuildDecoder& build,
                                           const SingleDecoderOptions& options);

}  // namespace singa
