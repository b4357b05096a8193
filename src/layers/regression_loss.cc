// Losses that compare each value of a prediction, their first source, with that of a target.

#include <algorithm>

#include "layers/layers.h"
#include "net/input_layer.h"
#include "net/node.h"
#include "ops/kernels/elementwise.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

/// The mean of an error over all values. Both sources are flattened, so their values are always
/// compared pair by pair. A target that has parameters behind it gets a gradient too.
class PairLossLayer : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    Require(Flattened(input_shape(0)) == Flattened(input_shape(1)),
            "the prediction {} and the target {} must have as many values per sample",
            input_shape(0), input_shape(1));
    loss_ = DeclareMetric("loss");
  }

  MemoryUse Prepare() override { return {.obeys_sinks = true}; }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override { Tally(loss_, error()); }

  void ComputeGradient(Sources /*srclayers*/) override {
    const float scale = loss_scale() / static_cast<float>(terms());
    ops::Binary(slope(scale), Flattened(input(0)), Flattened(input(1)),
                Reshaped(input_grad(), Flattened(input_shape())));
    TargetGradient(scale, Reshaped(input_grad(1), Flattened(input_shape())));
  }

 protected:
  /// Of a predicted value and its target.
  virtual ops::BinaryFormula error() const = 0;
  /// Its derivative by the first, times `scale`.
  virtual ops::BinaryFormula slope(float scale) const = 0;
  /// Stores its derivative by the target, times `scale`. The default suits an error that depends
  /// only on the difference.
  virtual void TargetGradient(float scale, const Sink& gradient) const {
    ops::Binary(slope(-scale), Flattened(input(0)), Flattened(input(1)), gradient);
  }
  /// How many terms of the mean a sample counts for.
  virtual int64_t terms() const { return input_shape().Sample().elements(); }

  /// Makes the metric the mean of `formula` over all pairs.
  void Tally(size_t metric, const ops::BinaryFormula& formula) const {
    ops::Binary(formula, Flattened(input(0)), Flattened(input(1)), {tally(metric).Slice(0, 0, 1)});
    ops::Fill(tally(metric).Slice(0, 1, 2), static_cast<float>(input_shape()[0] * terms()));
  }

 private:
  size_t loss_ = 0;
};

/// The mean over the samples of half the squared distance from the target.
class EuclideanLossLayer final : public PairLossLayer {
 protected:
  ops::BinaryFormula error() const override { return ops::HalfSquaredDifference{}; }
  ops::BinaryFormula slope(float scale) const override { return ops::ScaledDifference{scale}; }
  int64_t terms() const override { return 1; }
};

class MseLossLayer final : public PairLossLayer {
 protected:
  ops::BinaryFormula error() const override { return ops::SquaredDifference{}; }
  ops::BinaryFormula slope(float scale) const override { return ops::ScaledDifference{2 * scale}; }
};

class MaeLossLayer final : public PairLossLayer {
 protected:
  ops::BinaryFormula error() const override { return ops::AbsoluteDifference{}; }
  ops::BinaryFormula slope(float scale) const override {
    return ops::Comparison{.less = -scale, .greater = scale, .unordered = NAN};
  }
};

class HuberLossLayer final : public PairLossLayer {
 protected:
  ops::BinaryFormula error() const override { return ops::HuberError{delta()}; }
  ops::BinaryFormula slope(float scale) const override { return ops::HuberSlope{delta(), scale}; }

 private:
  float delta() const { return ToProto().huber_conf().delta(); }
};

/// Each score, through a sigmoid, is the probability of a class of its own.
class BinaryCrossEntropyLossLayer final : public PairLossLayer {
 public:
  void Setup(const LayerProto& proto, Sources srclayers) override {
    PairLossLayer::Setup(proto, srclayers);
    accuracy_ = DeclareMetric("accuracy");
    zero_ = Full({}, 0, device());
    const auto* const input = dynamic_cast<const InputLayer*>(srclayers[1]);
    if (input != nullptr && input->dataset() != nullptr &&
        node().edges[1].output == InputLayer::kLabels)
      RequireProbabilities(*input->dataset());
  }

  void ComputeFeature(bool training, Sources srclayers) override {
    PairLossLayer::ComputeFeature(training, srclayers);
    Tally(accuracy_, ops::LogisticHit{});
  }

 protected:
  ops::BinaryFormula error() const override { return ops::LogisticError{}; }
  ops::BinaryFormula slope(float scale) const override { return ops::LogisticSlope{scale}; }
  void TargetGradient(float scale, const Sink& gradient) const override {
    ops::Binary(ops::ScaledDifference{scale}, zero_, Flattened(input(0)), gradient);
  }

 private:
  static void RequireProbabilities(const data::Dataset& dataset) {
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

  size_t accuracy_ = 0;
  Tensor zero_;
};

}  // namespace

void RegisterRegressionLossLayers() {
  const LayerTraits traits{LayerRole::kLoss, 2, 2, LayerTraits::Labels::kByDefault};
  RegisterBuiltin<EuclideanLossLayer>(kEuclideanLoss, traits);
  RegisterBuiltin<MseLossLayer>(kMSELoss, traits);
  RegisterBuiltin<MaeLossLayer>(kMAELoss, traits);
  RegisterBuiltin<HuberLossLayer>(kHuberLoss, traits);
  RegisterBuiltin<BinaryCrossEntropyLossLayer>(kBinaryCrossEntropyLoss, traits);
}

}  // namespace singa
