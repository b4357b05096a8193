// Losses that compare each value of a prediction, their first source, with that of a target.

#include <algorithm>

#include "layers/layers.h"
#include "net/input_layer.h"
#include "ops/loss/tallies.h"

namespace singa {
namespace {

/// Returns the error of a pair, and its derivatives times `scale`.
ops::PairError ErrorOf(const LayerProto& proto, float scale) {
  const float delta = proto.huber_conf().delta();
  switch (proto.type()) {
    case kEuclideanLoss:
      return {ops::HalfSquaredDifference{}, ops::ScaledDifference{scale},
              ops::ScaledDifference{-scale}, scale};
    case kMSELoss:
      return {ops::SquaredDifference{}, ops::ScaledDifference{2 * scale},
              ops::ScaledDifference{-2 * scale}, scale};
    case kMAELoss:
      return {ops::AbsoluteDifference{}, ops::Comparison{-scale, 0, scale, NAN},
              ops::Comparison{scale, 0, -scale, NAN}, scale};
    case kHuberLoss:
      return {ops::HuberError{delta}, ops::HuberSlope{delta, scale}, ops::HuberSlope{delta, -scale},
              scale};
    default:
      return {ops::LogisticError{}, ops::LogisticSlope{scale}, {}, scale};
  }
}

void RequireProbabilities(const data::Dataset& dataset) {
  constexpr const char* kRule = "binary cross-entropy takes labels from 0 to 1";
  const data::Labels& labels = dataset.info().labels;
  Require(dataset.info().tokens == 0, "{}: its labels are tokens, but {}", labels.source, kRule);
  const auto bad =
      std::ranges::find_if(labels.values, [](float label) { return label < 0 || label > 1; });
  if (bad == labels.values.end()) return;
  const int64_t row = (bad - labels.values.begin()) / labels.shape.elements();
  Fail("{} has the label {}, but {}; for more than two classes, use kSoftmaxLoss",
       labels.source == dataset.info().source ? dataset.Locate(row)
                                              : fmt::format("{}: row {}", labels.source, row + 1),
       *bad, kRule);
}

/// The mean of an error over all values, or for kEuclideanLoss over the samples. In a
/// kBinaryCrossEntropyLoss each score, through a sigmoid, is the probability of a class of its own.
/// A target that has parameters behind it gets a gradient too.
class PairLossLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const LayerType type = ToProto().type();
    const int64_t terms = type == kEuclideanLoss ? 1 : input_shape().Sample().elements();
    const auto count = static_cast<float>(input_shape()[0] * terms);
    ops::TallyPairs(ErrorOf(ToProto(), loss_scale() / static_cast<float>(terms)), graph.input(0),
                    graph.input(1), count, AddTally(*this, "loss"));
    if (type != kBinaryCrossEntropyLoss) return;
    ops::TallyPairs({ops::LogisticHit{}}, graph.input(0), graph.input(1), count,
                    AddTally(*this, "accuracy"));
    const auto* const input = dynamic_cast<const InputLayer*>(srclayers()[1]);
    if (input != nullptr && input->dataset() != nullptr &&
        state().source_outputs[1] == InputLayer::kLabels)
      RequireProbabilities(*input->dataset());
  }
};

}  // namespace

void RegisterPairLossLayer() {
  for (const LayerType type :
       {kEuclideanLoss, kMSELoss, kMAELoss, kHuberLoss, kBinaryCrossEntropyLoss})
    RegisterBuiltin<PairLossLayer>(type, {LayerRole::kLoss, 2, 2, LayerTraits::Labels::kByDefault});
}

}  // namespace singa
