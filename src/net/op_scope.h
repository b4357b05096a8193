#pragma once

#include "net/layer_state.h"

namespace singa {

/// What the ops of one call of Define or ComputeFeature know of their layer.
class OpScope final : public ops::LayerScope {
 public:
  explicit OpScope(const Layer& layer, bool training = false)
      : layer_(layer), training_(training) {}

  ops::RandomStream NextStream(std::string_view purpose, const Shape& shape) override;
  Statistics StatisticsOver(int64_t rows) const override;
  DecodeState* decode_state() const override { return options().decode_state.get(); }
  Tensor NextCache(const Shape& shape) override;
  bool trains() const override { return options().phase == NetPhase::kTrain; }
  bool frozen() const override { return layer_.ToProto().frozen(); }
  bool training() const override { return training_; }

 private:
  const NetSetup& options() const { return layer_.state().context->options; }
  /// Throws InputError if `rows` are not the layer's samples, and the step has others elsewhere.
  void RequireSamples(int64_t rows, std::string_view what) const;

  const Layer& layer_;
  bool training_;
  uint64_t streams_ = 0, caches_ = 0;  // How many it has given out.
};

}  // namespace singa
