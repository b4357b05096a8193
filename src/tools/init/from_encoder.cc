// The recipes for published encoders. docs/choosing-a-model.md says what they reach.

#include <algorithm>
#include <cmath>

#include "config/queries.h"
#include "core/check.h"
#include "data/user_data.h"
#include "models/encoders/encoder_model.h"
#include "models/family.h"
#include "tools/init/kept_head.h"
#include "tools/init/recipe.h"

namespace singa::init {
namespace {

enum class Trained : uint8_t { kAll, kAdapters, kHead };

struct Plan {
  Trained trained;
  double rate;
  double head_rate;
  int64_t epochs;
  float first_lr_scale = 1;
};

/// Counts the elements of the encoder's matrices and filters, without its embeddings.
double CountWeights(const io::TensorFile& file) {
  double count = 0;
  for (const auto& [name, tensor] : file.tensors) {
    if (tensor.shape.size() >= 2 && name.starts_with(models::kModelBlock) &&
        name.find("embeddings") == std::string::npos && name.find(".lora_") == std::string::npos)
      count += static_cast<double>(tensor.size());
  }
  return count;
}

/// The rates that suit MiniLM, BERT-base and BERT-large fall about as their weights grow.
double RateForAllOf(double weights) { return std::min(3e-4, 3200 / weights); }

Plan PlanForText(const Survey& survey, double weights, bool full) {
  constexpr int64_t kFewSamples = 1000;
  constexpr double kManyWeights = 150e6;
  const int64_t epochs = EpochsFor(survey, 36000, 2, 12);
  if (!full && (survey.samples < kFewSamples || weights > kManyWeights))
    return {Trained::kAdapters, 1e-3, 5e-3, epochs};
  return {Trained::kAll, RateForAllOf(weights), 6e-3, epochs};
}

/// A frozen vision transformer has features that a head alone does well on, and it then runs only
/// once for each image.
Plan PlanForPatches(const Survey& survey, double weights, bool full) {
  constexpr int64_t kManySamples = 20000;
  if (full)
    return {Trained::kAll, RateForAllOf(weights) / 6, 1e-3, EpochsFor(survey, 10000, 2, 20), 0.1F};
  if (survey.samples >= kManySamples) return {Trained::kAdapters, 3e-4, 1e-3, 2};
  return {Trained::kHead, 5e-4, 5e-4, EpochsFor(survey, 36000, 5, 100)};
}

Plan PlanForConvolutions(const Survey& survey, const StartingEncoder& encoder, bool full) {
  constexpr int64_t kFewSamples = 200;
  constexpr double kRateOfConvNext = 1e-4;
  if (!full && survey.samples < kFewSamples) return {Trained::kHead, 3e-3, 3e-3, 100};
  const double rate = RateForConvolutions(encoder);
  if (rate < kRateOfConvNext)
    return {Trained::kAll, rate, 30 * rate, EpochsFor(survey, 7000, 2, 20)};
  return {Trained::kAll, rate, std::max(4e-3, 5 * rate), EpochsFor(survey, 18000, 2, 30)};
}

/// Small images need not be blown up to the model's own size, unless it is frozen and so cannot
/// get used to another.
void SizeImages(const Survey& survey, const StartingEncoder& encoder, bool frozen, Recipe& recipe) {
  constexpr int64_t kFewestPatches = 10;
  const Shape own =
      data::WrittenShape(TrainingInputFor(encoder.job.neuralnet(), "data")->store_conf());
  Require(survey.images(), "{}: this is an encoder of images, and the samples are {}", encoder.path,
          survey.shape);
  if (!survey.image_files()) {
    Require(survey.shape[0] == own[0], "{}: it takes images of {} channels, and the samples are {}",
            encoder.path, own[0], survey.shape);
    return;
  }
  const int64_t patch = encoder.family.patch_size;
  const int64_t side = patch > 0 ? SideFor(survey, own[1], patch, kFewestPatches * patch)
                                 : SideFor(survey, own[1], 32, 96);
  const int64_t seen = frozen ? own[1] : side;
  // The hub's formats hold only squares for a vision transformer, and stretch where singa would
  // pad.
  const bool square = patch > 0 && 2 * std::max(survey.shape[1], survey.shape[2]) <=
                                       3 * std::min(survey.shape[1], survey.shape[2]);
  const bool as_published = seen == own[1] && survey.shape[1] == survey.shape[2];
  SetShape(recipe.input, square || as_published
                             ? Shape{own[0], seen, seen}
                             : InProportion(survey, own[0], seen, patch > 0 ? patch : 32));
  recipe.input.mutable_image_conf()->set_stretch(true);
  AdaptToPictures(survey, recipe);
}

/// A published one served another task, or was never trained: MiniLM's shrinks the features to a
/// sixth, and the head then learns too slowly.
void MakePreHeadFresh(LayerProto& layer, Recipe& recipe) {
  ParamGenProto& init = *layer.add_param()->mutable_init();
  init.set_type(kXavierNormal);
  init.set_value(2);
  recipe.weights.add_fresh(layer.name() + ".*");
}

void AddLayers(const Survey& survey, const StartingEncoder& encoder, const Plan& plan, bool full,
               Recipe& recipe) {
  LayerProto& block = recipe.layers.emplace_back();
  block.set_name(models::kModelBlock);
  block.set_type(kPretrained);
  block.mutable_pretrained_conf()->set_path(encoder.path);
  if (plan.trained == Trained::kHead) block.set_frozen(true);
  if (plan.first_lr_scale != 1) block.set_first_lr_scale(plan.first_lr_scale);
  if (encoder.family.reads_text()) {
    if (!survey.keeps_head()) block.mutable_pretrained_conf()->set_first_token(true);
    // They are most of a small model, and the data has few of their words.
    if (plan.trained == Trained::kAll && !full)
      block.mutable_pretrained_conf()->add_freeze("word_embeddings");
  }
  if (survey.keeps_head()) return KeepHead(encoder.job, encoder.file, recipe);

  const auto head_scale = static_cast<float>(Readable(plan.head_rate / plan.rate));
  for (LayerProto& layer :
       ParseLayers(encoder.family.before_head + models::HeadOf(survey.outputs))) {
    if (layer.name() == models::kHeadLayer) MakeHeadFresh(layer, head_scale, recipe);
    if (layer.name() == models::kPreHeadLayer) MakePreHeadFresh(layer, recipe);
    recipe.layers.push_back(std::move(layer));
  }
}

}  // namespace

Recipe FromEncoder(const Survey& survey, const StartingEncoder& encoder, bool full) {
  const double weights = CountWeights(encoder.file);
  const bool text = encoder.family.reads_text();
  const Plan plan =
      text ? PlanForText(survey, weights, full)
           : (encoder.family.patch_size > 0 ? PlanForPatches(survey, weights, full)
                                            : PlanForConvolutions(survey, encoder, full));
  const bool frozen = plan.trained == Trained::kHead;
  Recipe recipe{
      .summary = fmt::format(
          "{} head {} {}", survey.keeps_head() ? "the model's own" : "a new",
          frozen ? "on the frozen"
                 : (plan.trained == Trained::kAll ? "and all of" : "and LoRA adapters on"),
          encoder.path),
      .rate = Readable(plan.rate),
      .decay = text ? 0.01 : 0.05,
      .epochs = plan.epochs,
      .most_validations = 8,
      .warmup = 0.1,
      .clip_norm = frozen ? 0.0 : 1.0,
      .averaged = frozen ? 0 : 0.4};
  if (plan.trained == Trained::kAdapters) recipe.lora.emplace().set_rank(LoraProto().rank());
  recipe.input.mutable_store_conf()->add_batchsize(static_cast<int32_t>(
      std::min<int64_t>(survey.samples, text && survey.samples < 2000 ? 16 : 32)));
  if (!text) SizeImages(survey, encoder, frozen, recipe);
  if (!text && !frozen)
    ProposeAugmentation(
        survey, survey.image_files() ? data::WrittenShape(recipe.input.store_conf()) : survey.shape,
        recipe);
  AddLayers(survey, encoder, plan, full, recipe);
  return recipe;
}

}  // namespace singa::init
