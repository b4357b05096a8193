// Layers that compare a prediction, their first source, with its target, their second.

#include <cmath>

#include "layers/layers.h"
#include "net/input_layer.h"
#include "net/node.h"
#include "ops/elementwise.h"
#include "ops/softmax.h"

namespace singa {
namespace {

/// Reads its first source as a row of scores per sample, and reports the top-k accuracy.
class ClassifierLayer : public Layer {
 public:
  bool PassesGradient(size_t input) const override { return input == 0; }

 protected:
  template <typename Conf>
  void SetUpScores(const Conf& conf, std::string_view field) {
    labeller_ = &LabellerOf(*this);
    const int64_t samples = input_shape()[0];
    Require(input_shape(1).elements() == samples && input_shape(1)[0] == samples,
            "the scores {} need one label for each sample, and the labels are {}", input_shape(),
            input_shape(1));
    top_k_ = conf.topk();
    RequireField(top_k_ <= classes(), JoinPath(field, "topk"),
                 "topk is {}, but there are {} scores", top_k_, classes());
    if (conf.has_ignore_label()) ignored_ = static_cast<float>(conf.ignore_label());
    labeller_->RequireClasses(classes(), ignored_);
    accuracy_ = DeclareMetric("accuracy");
  }

  Shape scores_shape() const { return Flattened(input_shape()); }
  int64_t classes() const { return scores_shape()[1]; }
  Tensor scores() const { return Flattened(input()); }
  ops::Targets targets() const { return {input(1).Reshape({input_shape()[0]}), ignored_}; }
  const Tensor& step_labels() const { return labeller_->step_labels(); }
  void TallyAccuracy() const { ops::TopKAccuracy(targets(), scores(), top_k_, tally(accuracy_)); }

 private:
  InputLayer* labeller_ = nullptr;
  int64_t top_k_ = 1;
  float ignored_ = NAN;
  size_t accuracy_ = 0;
};

class AccuracyLayer final : public ClassifierLayer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    SetUpScores(proto.accuracy_conf(), "accuracy_conf");
  }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override { TallyAccuracy(); }
};

/// The mean cross-entropy of the scores' softmax, which is also its output.
class SoftmaxLossLayer final : public ClassifierLayer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    const SoftmaxLossProto& conf = proto.softmaxloss_conf();
    loss_ = DeclareMetric("loss");
    SetUpScores(conf, "softmaxloss_conf");
    RequireField(conf.class_weight().empty() || conf.class_weight_size() == classes(),
                 "softmaxloss_conf.class_weight", "there are {} class weights, but {} scores",
                 conf.class_weight_size(), classes());
    std::vector<float> weights(conf.class_weight().begin(), conf.class_weight().end());
    weights.resize(classes(), 1);
    class_weights_ = Tensor::FromValues({classes()}, weights, device());
    smoothing_ = conf.label_smoothing();
    DeclareOutput(scores_shape());
  }

  float loss_weight() const override {
    return Layer::loss_weight() * ToProto().softmaxloss_conf().scale();
  }

  MemoryUse Prepare() override {
    return {.obeys_sinks = true, .scratch_bytes = scores_shape()[0] * sizeof(float)};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    const Tensor row_losses = workspace().scratch.Carve(0, {scores_shape()[0]});
    ops::CrossEntropy(spec(), scores(), output(), row_losses, tally(loss_));
    TallyAccuracy();
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    ops::CrossEntropyBackward(spec(), output(), step_labels(), loss_weight(),
                              Reshaped(input_grad(), scores_shape()));
  }

 private:
  ops::CrossEntropySpec spec() const { return {targets(), smoothing_, class_weights_}; }

  Tensor class_weights_;
  float smoothing_ = 0;
  size_t loss_ = 0;
};

/// The mean over the samples of half the squared distance from the target, which gets no gradient.
/// Both are flattened, so their values are always compared pair by pair.
class EuclideanLossLayer final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    Require(Flattened(input_shape(0)) == Flattened(input_shape(1)),
            "the prediction {} and the target {} must have as many values per sample",
            input_shape(0), input_shape(1));
    loss_ = DeclareMetric("loss");
  }

  bool PassesGradient(size_t input) const override { return input == 0; }
  MemoryUse Prepare() override { return {.obeys_sinks = true}; }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::Binary(ops::HalfSquaredDifference{}, Flattened(input(0)), Flattened(input(1)),
                {tally(loss_).Slice(0, 0, 1)});
    ops::Fill(tally(loss_).Slice(0, 1, 2), static_cast<float>(input_shape()[0]));
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    ops::Binary(ops::ScaledDifference{loss_scale()}, Flattened(input(0)), Flattened(input(1)),
                Reshaped(input_grad(), Flattened(input_shape())));
  }

 private:
  size_t loss_ = 0;
};

}  // namespace

void RegisterLossLayers() {
  using Labels = LayerTraits::Labels;
  LayerTraits classifier{LayerRole::kLoss, 2, 2, Labels::kSecondSource};
  classifier.reads_scores = true;
  RegisterBuiltin<SoftmaxLossLayer>(kSoftmaxLoss, classifier);
  classifier.role = LayerRole::kMetric;
  RegisterBuiltin<AccuracyLayer>(kAccuracy, classifier);
  RegisterBuiltin<EuclideanLossLayer>(kEuclideanLoss, {LayerRole::kLoss, 2, 2, Labels::kByDefault});
}

}  // namespace singa
