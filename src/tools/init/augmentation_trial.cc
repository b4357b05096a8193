// A crop may cut away what decides a label, and a mirror may turn one class into another. Only the
// data can tell, so a small net is trained with and without them.

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/catalog.h"
#include "data/hold_out.h"
#include "data/open_input.h"
#include "net/net_setup.h"
#include "predict/scores/scorer.h"
#include "singa/job/net_builder.h"
#include "singa/train/performance.h"
#include "tools/init/recipe.h"
#include "train/evaluator.h"

namespace singa::init {
namespace {

class AugmentationTrial {
 public:
  explicit AugmentationTrial(const Survey& survey) : survey_(survey), input_(survey.training_data) {
    constexpr double kMostTrained = 1000;
    constexpr double kMostJudged = 3000;
    input_.clear_include();
    StoreProto& store = *input_.mutable_store_conf();
    store.clear_validation_fraction();
    store.clear_validation_split();
    store.add_batchsize(kBatch);
    Standardize(input_, survey);
    const std::shared_ptr<const data::Dataset> whole = DataCatalog().Open(input_);
    shape_ = SampleShape(input_, whole.get());
    const auto size = static_cast<double>(whole->info().size);
    const double trained = std::min(kMostTrained, size / 2);
    ValidationSplitProto split;
    trained_ = data::PartOf(whole, 1 - trained / size, split, false);
    judged_ = data::PartOf(whole, 1 - trained / size, split, true);
    if (const auto rest = static_cast<double>(judged_->info().size); rest > kMostJudged) {
      ValidationSplitProto other;
      other.set_seed(1);
      judged_ = data::PartOf(judged_, kMostJudged / rest, other, true);
    }
  }

  /// Returns how the net does on each class of the samples that it has not seen.
  std::vector<ClassResult> Run(AugmentProto augment) const {
    constexpr int64_t kEpochs = 24;
    if (augment.has_crop_padding())
      augment.set_crop_padding(
          static_cast<int32_t>(std::max<int64_t>(1, std::min(shape_[1], shape_[2]) / 12)));
    NetProto proto;
    LayerProto& training = *proto.add_layer() = input_;
    training.add_include(kTrain);
    if (augment.ByteSizeLong() > 0) *training.mutable_augment_conf() = augment;
    LayerProto& validation = *proto.add_layer() = input_;
    validation.add_include(kVal);
    for (LayerProto& layer : ParseLayers(SmallNet())) *proto.add_layer() = std::move(layer);

    NetSetup setup;
    setup.device = Device::Open({.name = "cpu"});
    setup.data = std::make_shared<DataCatalog>();
    setup.data->Provide(proto.layer(0), trained_);
    setup.data->Provide(proto.layer(1), judged_);
    NeuralNet net(proto, setup);
    const int64_t steps = kEpochs * trained_->info().size / kBatch;
    const std::unique_ptr<Updater> updater = MakeUpdater(
        "type: kAdamW weight_decay: 0.05 learning_rate { type: kCosine base_lr: 0.003 }", net,
        {0, steps, steps / 20});
    for (int64_t step = 0; step < steps; ++step) {
      net.LoadBatch({step, step * kBatch});
      net.Forward(true);
      net.Backward();
      updater->Update(step);
    }
    const Evaluator evaluator(net.ForPhase(NetPhase::kValidation), std::nullopt);
    Performance performance(evaluator.net());
    Scorer scorer;
    evaluator.Measure(steps, performance,
                      [&](NeuralNet& batch, Performance&) { scorer.Forward(batch); });
    Report report;
    scorer.AddTo(report);
    return report.classes;
  }

 private:
  static constexpr int32_t kBatch = 32;

  std::string SmallNet() const {
    std::string layers;
    int64_t side = std::min(shape_[1], shape_[2]);
    for (int filters = 16; filters <= 64; filters *= 2, side /= 2) {
      layers += fmt::format(
          R"(layer {{ type: kConvolution convolution_conf {{ num_filters: {} kernel: 3 pad: 1 bias_term: false }} }}
                               layer {{ type: kBatchNorm }} layer {{ type: kReLU }})",
          filters);
      if (side >= 2) layers += "layer { type: kPooling pooling_conf { kernel: 2 stride: 2 } }";
    }
    return fmt::format(
        "{} layer {{ type: kInnerProduct innerproduct_conf {{ num_output: {} }} }} layer {{ type: "
        "kSoftmaxLoss }}",
        layers, survey_.outputs);
  }

  const Survey& survey_;
  LayerProto input_;
  Shape shape_;
  std::shared_ptr<const data::Dataset> trained_, judged_;
};

/// Returns the difference of two shares of so many samples, in its standard errors.
double Gain(double before, double after, double samples) {
  const double variance = (before * (1 - before) + after * (1 - after) + 1 / samples) / samples;
  return (after - before) / std::sqrt(variance);
}

/// Returns the accuracy, and how many samples it is of.
std::pair<double, double> AccuracyOf(std::span<const ClassResult> classes) {
  double right = 0;
  double all = 0;
  for (const ClassResult& each : classes) {
    right += each.recall * static_cast<double>(each.samples);
    all += static_cast<double>(each.samples);
  }
  return {right / all, all};
}

/// Whether the net takes two classes for each other about as often as it gets them right. What
/// tells them apart may be just what the augmentation destroys, and the trial would not show it.
bool ConfusesAPair(std::span<const ClassResult> classes) {
  constexpr double kFewestSamples = 40;
  constexpr double kClearlyRight = 1.5;  // In standard errors of a coin's tosses.
  for (size_t a = 0; a < classes.size(); ++a) {
    for (size_t b = 0; b < a && !classes[a].taken_for.empty(); ++b) {
      const auto right = static_cast<double>(classes[a].taken_for[a] + classes[b].taken_for[b]);
      const auto wrong = static_cast<double>(classes[a].taken_for[b] + classes[b].taken_for[a]);
      if (right + wrong >= kFewestSamples &&
          right - wrong < kClearlyRight * std::sqrt(right + wrong))
        return true;
    }
  }
  return false;
}

bool Helps(std::span<const ClassResult> plain, std::span<const ClassResult> augmented) {
  constexpr double kClearGain =
      1.5;  // Both nets see the same samples, so this is about 2 in effect.
  constexpr double kClearLoss = -3;
  for (size_t i = 0; i < plain.size(); ++i) {
    if (plain[i].samples > 0 && Gain(plain[i].recall, augmented[i].recall,
                                     static_cast<double>(plain[i].samples)) < kClearLoss)
      return false;
  }
  if (ConfusesAPair(augmented)) return false;
  const auto [before, samples] = AccuracyOf(plain);
  return Gain(before, AccuracyOf(augmented).first, samples) > kClearGain;
}

}  // namespace

std::string TryAugmentation(const Survey& survey, Recipe& recipe) {
  constexpr int64_t kFewestSamples = 300;  // With fewer, no gain could be told from chance.
  constexpr int64_t kFewestEpochs = 4;     // With fewer, a net hardly sees a sample twice.
  constexpr int64_t kMostPixels = int64_t{64} * 64;
  if (survey.masks()) return {};
  AugmentProto proposal = std::exchange(recipe.augment, {});
  const bool pictures =
      survey.image_files() || (!survey.training_data.store_conf().pixel_range().empty() &&
                               survey.shape.Sample().elements() <= kMostPixels);
  if (proposal.ByteSizeLong() == 0 || !pictures || !survey.classes ||
      survey.samples < kFewestSamples || recipe.epochs < kFewestEpochs ||
      survey.samples < 10 * survey.outputs)
    return {};
  const AugmentationTrial trial(survey);
  const std::vector<ClassResult> plain = trial.Run({});
  for (; proposal.ByteSizeLong() > 0 && !plain.empty(); proposal.clear_mirror()) {
    const std::vector<ClassResult> augmented = trial.Run(proposal);
    if (Helps(plain, augmented)) {
      recipe.augment = proposal;
      return fmt::format(
          "the job {} pictures at random, which raised a short trial's accuracy from {:.1f}% to "
          "{:.1f}%",
          proposal.mirror() ? "shifts and mirrors" : "shifts", 100 * AccuracyOf(plain).first,
          100 * AccuracyOf(augmented).first);
    }
    if (!proposal.mirror()) break;
  }
  return "the job has no augmentation, as none helped in a short trial";
}

}  // namespace singa::init
