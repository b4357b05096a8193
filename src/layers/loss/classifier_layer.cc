// Layers that compare class scores, their first source, with labels, their second.

#include "layers/layers.h"
#include "net/input/input_layer.h"
#include "ops/loss/tallies.h"
#include "ops/reduce/softmax.h"

namespace singa {
namespace {

/// Scores for the positions of a field that varies need labels that are padded just so.
void RequireSamePositions(const Layer& classifier) {
  InputField* const scored = classifier.srclayers()[0]->state().padded_field;
  if (scored == nullptr) return;
  const InputLayer& labeller = LabellerOf(classifier);
  const data::Labels& labels = labeller.dataset()->info().labels;
  Require(labeller.IsLabels(classifier.state().source_outputs[1]) && labels.padded(),
          "its scores are for each position of \"{}\", so each sample of {} needs a list of labels "
          "that "
          "is as long as that; they are {}",
          scored->name(), labels.source, classifier.state().input(1).shape.Sample());
  const InputField* const labelled = labeller.FieldAt(labeller.FindOutput(labels.positions_of));
  if (labelled != scored) scored->demands().same_lengths.insert(labelled);
}

void RequireScoresForPixels(const Shape& scores, const Shape& labels) {
  Require(
      scores.rank() == 4 && (labels == Shape{scores[0], scores[2], scores[3]} ||
                             labels == Shape{scores[0], 1, scores[2], scores[3]}),
      "it takes scores [classes, height, width] and labels [height, width], and they are {} and {}",
      scores.Sample(), labels.Sample());
}

/// Reads its first source as a row of scores for each sample, with three axes for each position or
/// member, or in a kPixelSoftmaxLoss for each pixel.
class ClassifierLayer : public Layer {
 protected:
  template <typename Conf>
  ops::Classification TaskOf(const Graph& graph, const Conf& conf, std::string_view field) const {
    InputLayer& labeller = LabellerOf(*this);
    const Tensor given = ForEachMember(graph.input(1), members());
    const Shape& labels = given.shape();
    const std::optional<int64_t> time = column();
    RequireField(pixels() || !labeller.has_masks(), "type",
                 "the labels are masks, which need a kPixelSoftmaxLoss or a kDiceLoss");
    if (pixels()) RequireScoresForPixels(input_shape(), labels);
    Require(
        labels[0] == input_shape()[0] &&
            (time ? *time < labels[1] : labels.elements() * classes() == input_shape().elements()),
        "the scores {} need one label for each {}, and the labels are {}{}", input_shape(),
        sequences() ? "position" : "sample", labels,
        sequences() ? "; for one per sample, put a kFlatten before it" : "");
    RequireSamePositions(WholeOf(*this));
    RequireField(conf.topk() <= classes(), JoinPath(field, "topk"),
                 "topk is {}, but there are {} scores", conf.topk(), classes());
    const float ignored = conf.has_ignore_label() ? static_cast<float>(conf.ignore_label()) : NAN;
    labeller.RequireClasses(state().source_outputs[1], classes(), ignored);
    Tensor scores = pixels() ? Permute(graph.input(), {0, 2, 3, 1}) : graph.input();
    if (const float temperature = ToProto().softmaxloss_conf().temperature(); temperature != 1)
      scores = scores / temperature;
    return {scores, OwnColumn(given), classes(), conf.topk(), ignored};
  }

  int64_t members() const { return MembersJudgedBy(*this); }
  bool sequences() const { return input_shape().rank() == 3; }
  bool pixels() const { return ToProto().type() == kPixelSoftmaxLoss; }
  int64_t classes() const {
    if (pixels()) return input_shape()[1];
    return sequences() ? input_shape()[2] : input_shape().Sample().elements();
  }

  /// Copy t of an unrolled layer takes the labels of position t.
  Tensor OwnColumn(const Tensor& labels) const {
    const std::optional<int64_t> time = column();
    return time ? Slice(labels, 1, *time, *time + 1) : labels;
  }

 private:
  std::optional<int64_t> column() const {
    const Shape& labels = input_shape(1);
    return labels.rank() == 2 && labels[1] > 1 && !sequences() ? state().place.time : std::nullopt;
  }
};

class AccuracyLayer final : public ClassifierLayer {
 public:
  void Define(Graph& graph) override {
    const ops::Classification task = TaskOf(graph, ToProto().accuracy_conf(), "accuracy_conf");
    ops::TallyAccuracy(task, AddTally(*this, "accuracy"));
  }
};

/// The mean cross-entropy of the scores' softmax. That softmax is its output, which a job's
/// training net computes only if another layer reads it.
class SoftmaxLossLayer final : public ClassifierLayer {
 public:
  void Define(Graph& graph) override {
    const SoftmaxLossProto& conf = ToProto().softmaxloss_conf();
    const ops::Classification task = TaskOf(graph, conf, "softmaxloss_conf");
    RequireField(conf.class_weight().empty() || conf.class_weight_size() == classes(),
                 "softmaxloss_conf.class_weight", "there are {} class weights, but {} scores",
                 conf.class_weight_size(), classes());
    RequireField(!conf.has_threshold() || classes() == 2, "softmaxloss_conf.threshold",
                 "a threshold is for two classes, and there are {}", classes());
    std::vector<float> weights(conf.class_weight().begin(), conf.class_weight().end());
    weights.resize(classes(), 1);
    ops::CrossEntropyLoss loss{
        .step_labels = OwnColumn(ForEachMember(
            LabellerOf(*this).StepLabelsFor(*this, state().source_outputs[1]), members())),
        .class_weights = Tensor::FromValues({classes()}, weights, device()),
        .smoothing = conf.label_smoothing(),
        .weight = loss_weight(),
        .loss = AddTally(*this, "loss"),
        .accuracy = AddTally(*this, "accuracy")};
    if (sequences() && members() == 0 && loss.smoothing == 0 && conf.class_weight().empty())
      loss.perplexity = AddTally(*this, "perplexity");
    ops::TallyCrossEntropy(task, loss);
    graph.AddOutput(ops::Probabilities(task.scores, sequences() || pixels()
                                                        ? task.scores.shape()
                                                        : ops::Flattened(input_shape())));
  }

  float loss_weight() const override {
    return Layer::loss_weight() * ToProto().softmaxloss_conf().scale();
  }
};

/// The mean of DiceLoss over the samples.
class DiceLossLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const Shape& scores = input_shape();
    RequireScoresForPixels(scores, input_shape(1));
    const DiceProto& conf = ToProto().dice_conf();
    const float ignored = conf.has_ignore_label() ? static_cast<float>(conf.ignore_label()) : NAN;
    LabellerOf(*this).RequireClasses(state().source_outputs[1], scores[1], ignored);
    Tensor labels = Reshape(graph.input(1), {scores[0], scores[2], scores[3]});
    if (conf.has_ignore_label()) labels = Where(Equal(labels, ignored), -1, labels);
    ops::TallySum(DiceLoss(graph.input(), labels), static_cast<float>(scores[0]), loss_scale(),
                  AddTally(*this, "loss"));
  }
};

}  // namespace

void RegisterClassifierLayer() {
  LayerTraits traits{LayerRole::kLoss, 2, 2, LayerTraits::Labels::kSecondSource};
  traits.reads_scores = true;
  RegisterBuiltin<SoftmaxLossLayer>(kSoftmaxLoss, traits).probabilities = Probabilities::kSoftmax;
  RegisterBuiltin<SoftmaxLossLayer>(kPixelSoftmaxLoss, traits).probabilities =
      Probabilities::kPixelSoftmax;
  RegisterBuiltin<DiceLossLayer>(kDiceLoss, traits).probabilities = Probabilities::kPixelSoftmax;
  traits.role = LayerRole::kMetric;
  RegisterBuiltin<AccuracyLayer>(kAccuracy, traits);
}

}  // namespace singa
