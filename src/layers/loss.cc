// Layers that compare a prediction, their first source, with its target, their second.

#include <cmath>

#include "layers/layers.h"
#include "layers/sequences.h"
#include "net/input_layer.h"
#include "net/mixed_inputs.h"
#include "net/node.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/sampling.h"
#include "ops/kernels/softmax.h"

namespace singa {
namespace {

/// Reads its first source as a row of scores per sample, or with three axes per position, and
/// reports the top-k accuracy. Copy t of an unrolled one takes the labels of position t.
class ClassifierLayer : public Layer, public MixedInputs {
 public:
  MemoryUse Prepare() override {
    if (column_) {
      labels_ = Tensor::Empty({input_shape()[0]}, device());
      step_labels_ = Tensor::Empty({labeller_->step_labels().shape()[0]}, device());
    }
    return {};
  }
  bool PassesGradient(size_t input) const override { return input == 0; }
  DType InputType(size_t input, DType offered) const override {
    return input == 0 ? offered : DType::kFloat32;
  }

 protected:
  template <typename Conf>
  void SetUpScores(const Conf& conf, std::string_view field) {
    labeller_ = &LabellerOf(*this);
    const Shape& labels = input_shape(1);
    if (labels.rank() == 2 && labels[1] > 1 && !sequences()) column_ = node().time;
    Require(labels[0] == input_shape()[0] &&
                (column_ ? *column_ < labels[1] : labels.elements() == scores_shape()[0]),
            "the scores {} need one label for each {}, and the labels are {}{}", input_shape(),
            sequences() ? "position" : "sample", labels,
            sequences() ? "; for one per sample, put a kFlatten before it" : "");
    top_k_ = conf.topk();
    RequireField(top_k_ <= classes(), JoinPath(field, "topk"),
                 "topk is {}, but there are {} scores", top_k_, classes());
    if (conf.has_ignore_label()) ignored_ = static_cast<float>(conf.ignore_label());
    labeller_->RequireClasses(classes(), ignored_);
    accuracy_ = DeclareMetric("accuracy");
  }

  bool sequences() const { return input_shape().rank() == 3; }
  Shape scores_shape() const {
    const Shape& x = input_shape();
    return sequences() ? Shape{x[0] * x[1], x[2]} : Flattened(x);
  }
  int64_t classes() const { return scores_shape()[1]; }
  Tensor scores() const { return input().Reshape(scores_shape()); }
  ops::Targets targets() const {
    return {column_ ? labels_ : input(1).Reshape({scores_shape()[0]}), ignored_};
  }
  const Tensor& step_labels() const { return column_ ? step_labels_ : labeller_->step_labels(); }

  int64_t top_k() const { return top_k_; }
  const Tensor& accuracy() const { return tally(accuracy_); }

  /// Comes first in the forward pass.
  void SelectLabels() const {
    if (!column_) return;
    ops::Copy(input(1).Select(1, *column_), {labels_});
    ops::Copy(labeller_->step_labels().Select(1, *column_), {step_labels_});
  }

 private:
  InputLayer* labeller_ = nullptr;
  int64_t top_k_ = 1;
  float ignored_ = NAN;
  size_t accuracy_ = 0;
  std::optional<int64_t> column_;
  Tensor labels_, step_labels_;  // Of that column.
};

class AccuracyLayer final : public ClassifierLayer {
 public:
  void Setup(const LayerProto& proto, Sources /*srclayers*/) override {
    SetUpScores(proto.accuracy_conf(), "accuracy_conf");
  }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    SelectLabels();
    ops::TopKAccuracy(targets(), scores(), top_k(), accuracy());
  }
};

/// The mean cross-entropy of the scores' softmax. That softmax is its output, which a job's
/// training net computes only if another layer reads it.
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
    if (sequences() && smoothing_ == 0 && conf.class_weight().empty())
      perplexity_ = DeclareMetric("perplexity");
    DeclareOutput(sequences() ? input_shape() : scores_shape());
  }

  float loss_weight() const override {
    return Layer::loss_weight() * ToProto().softmaxloss_conf().scale();
  }

  MemoryUse Prepare() override {
    ClassifierLayer::Prepare();
    node().outputs[0].omitted = node().context->options.omits_results && needs_backward() &&
                                !node().kept && dstlayers().empty();
    const size_t column_bytes = scores_shape()[0] * sizeof(float);
    return {.backward_outputs = false,
            .obeys_sinks = true,
            .scratch_bytes = column_bytes,
            .saved_bytes = 2 * column_bytes};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    SelectLabels();
    ops::CrossEntropy(spec(), scores(),
                      {.normalizers = normalizers(),
                       .row_losses = workspace().scratch.Carve(0, {scores_shape()[0]}),
                       .loss = tally(loss_),
                       .accuracy = accuracy(),
                       .top_k = top_k()});
    if (perplexity_) ops::Copy(tally(loss_), {tally(*perplexity_)});
    if (!node().outputs[0].omitted) ops::Softmax(scores(), output().Reshape(scores_shape()));
  }

  void ComputeGradient(Sources /*srclayers*/) override {
    ops::CrossEntropyBackward(spec(), scores(), normalizers(), step_labels(), loss_weight(),
                              Reshaped(input_grad(), scores_shape()));
  }

 private:
  ops::CrossEntropySpec spec() const { return {targets(), smoothing_, class_weights_}; }
  Tensor normalizers() const { return workspace().saved.Carve(0, {scores_shape()[0], 2}); }

  Tensor class_weights_;
  float smoothing_ = 0;
  std::optional<size_t> perplexity_;
  size_t loss_ = 0;
};

/// The sum of its source times random factors, which are then its gradient.
class DummyLossLayer final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    loss_ = DeclareMetric("loss");
    noise_ = NoiseOf(*this);
    weight_ = Full({}, loss_weight(), device());
  }
  MemoryUse Prepare() override {
    return {.backward_inputs = 0,
            .obeys_sinks = true,
            .saved_bytes = input_shape().elements() * sizeof(float)};
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::Draw(ops::Distribution::kUniform, noise_, Flattened(input()), Flattened(factors()));
    ops::Binary(ops::Times{}, input(), factors(), {tally(loss_).Slice(0, 0, 1)});
    const int64_t step_rows = RowsOverGroup(*this) * node().context->options.micro_batches;
    ops::Fill(tally(loss_).Slice(0, 1, 2),
              static_cast<float>(input_shape()[0]) / static_cast<float>(step_rows));
  }
  void ComputeGradient(Sources /*srclayers*/) override {
    ops::Binary(ops::Times{}, factors(), weight_, input_grad());
  }

 private:
  Tensor factors() const { return workspace().saved.Carve(0, input_shape()); }

  size_t loss_ = 0;
  ops::Noise noise_;
  Tensor weight_;
};

}  // namespace

void RegisterLossLayers() {
  using Labels = LayerTraits::Labels;
  LayerTraits classifier{LayerRole::kLoss, 2, 2, Labels::kSecondSource};
  classifier.reads_scores = true;
  RegisterBuiltin<SoftmaxLossLayer>(kSoftmaxLoss, classifier);
  classifier.role = LayerRole::kMetric;
  RegisterBuiltin<AccuracyLayer>(kAccuracy, classifier);
  RegisterBuiltin<DummyLossLayer>(kDummy, {LayerRole::kLoss});
}

}  // namespace singa
