// Losses that compare each value of a prediction, their first source, with that of a target.

#include <algorithm>

#include "layers/layers.h"
#include "net/input/input_layer.h"
#include "net/input/padding.h"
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

void RequireProbabilities(const data::Dataset& dataset, const InputField& field) {
  Require(!field.spec().integer,
          "\"{}\" holds ids, and binary cross-entropy takes reals from 0 to 1", field.name());
  std::vector<float> values(field.spec().shape.elements());
  for (int64_t row = 0; row < dataset.info().size; ++row) {
    dataset.ReadField(row, field.number(), std::as_writable_bytes(std::span(values)));
    const auto [least, most] = std::ranges::minmax(values);
    if (least >= 0 && most <= 1) continue;
    Fail("{}: \"{}\" has {}, but binary cross-entropy takes labels from 0 to 1",
         dataset.Locate(row), field.spec().name, least < 0 ? least : most);
  }
}

/// The mean would count the padding as if it were data.
void RequireNoPadding(const Layer& loss) {
  const LayerState& state = WholeOf(loss).state();
  for (size_t i = 0; i < state.sources.size(); ++i) {
    const auto* const input = dynamic_cast<const InputLayer*>(state.sources[i]);
    const bool padded_labels = input != nullptr && input->IsLabels(state.source_outputs[i]) &&
                               input->dataset()->info().labels.padded();
    Require(input == nullptr || !input->IsLabels(state.source_outputs[i]) || !input->has_masks(),
            "the labels are masks, which need a kPixelSoftmaxLoss or a kDiceLoss");
    Require(
        !padded_labels && PaddedFieldOf(*state.sources[i], state.source_outputs[i]) == nullptr,
        "its source \"{}\" has positions that vary in number, and of the losses only kSoftmaxLoss "
        "leaves padding out; for one result in each sample, set last_state in a recurrent layer",
        state.sources[i]->name());
  }
}

/// The mean of an error over all values, or for kEuclideanLoss over the samples. In a
/// kBinaryCrossEntropyLoss each score, through a sigmoid, is the probability of a class of its own.
/// A target that has parameters behind it gets a gradient too.
class PairLossLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    RequireNoPadding(*this);
    const LayerType type = ToProto().type();
    const int64_t members = MembersJudgedBy(*this);
    const Tensor target = ForEachMember(graph.input(1), members);
    const int64_t terms =
        type == kEuclideanLoss ? std::max<int64_t>(members, 1) : input_shape().Sample().elements();
    const auto count = static_cast<float>(input_shape()[0] * terms);
    ops::TallyPairs(ErrorOf(ToProto(), loss_scale() / static_cast<float>(terms)), graph.input(0),
                    target, count, AddTally(*this, "loss"));
    if (type != kBinaryCrossEntropyLoss) return;
    ops::TallyPairs({ops::LogisticHit{}}, graph.input(0), target, count,
                    AddTally(*this, "accuracy"));
    const auto* const input = dynamic_cast<const InputLayer*>(srclayers()[1]);
    if (input == nullptr || input->dataset() == nullptr) return;
    if (input->IsLabels(state().source_outputs[1])) RequireProbabilities(*input->dataset());
    if (const InputField* field = input->FieldAt(state().source_outputs[1]))
      RequireProbabilities(*input->dataset(), *field);
  }
};

}  // namespace

void RegisterPairLossLayer() {
  const LayerTraits traits{LayerRole::kLoss, 2, 2, LayerTraits::Labels::kByDefault};
  for (const LayerType type : {kEuclideanLoss, kMSELoss, kMAELoss, kHuberLoss})
    RegisterBuiltin<PairLossLayer>(type, traits);
  RegisterBuiltin<PairLossLayer>(kBinaryCrossEntropyLoss, traits).probabilities =
      Probabilities::kSigmoid;
}

}  // namespace singa
