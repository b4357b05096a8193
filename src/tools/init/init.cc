#include "singa/tools/init.h"

#include <algorithm>

#include "config/queries.h"
#include "core/check.h"
#include "core/text.h"
#include "io/file_tree.h"
#include "io/folder.h"
#include "io/prototxt/prototxt.h"
#include "models/encoders/encoder_model.h"
#include "tools/init/job_text.h"
#include "tools/init/language_job.h"
#include "tools/init/recipe.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa {
namespace {

using init::Print;
using init::PrintLayer;
using init::Recipe;
using init::Survey;

std::string PrintSchedule(const Survey& survey, const Recipe& recipe) {
  constexpr int64_t kPatience = 15;
  const int64_t batch = recipe.input.store_conf().batchsize(0);
  const int64_t steps = (recipe.epochs * survey.samples + batch - 1) / batch;
  const auto share_of_steps = [&](double share) {
    return static_cast<int64_t>(share * static_cast<double>(steps));
  };
  const int64_t validations = recipe.averaged > 0
                                  ? recipe.most_validations
                                  : std::min(recipe.epochs, recipe.most_validations);
  std::string choosing = fmt::format(
      "\n# The run folder stands for the model that is best on the validation data.\n"
      "validate_freq: {0}\nvalidate_after: {0}\n",
      steps / validations + 1);
  if (recipe.most_validations > kPatience)
    choosing +=
        fmt::format("early_stop_patience: {}  # validations without a better one\n", kPatience);
  if (recipe.averaged > 0) {
    choosing +=
        fmt::format("average_after: {}  # the average of the later models is a candidate too\n",
                    share_of_steps(1 - recipe.averaged));
  }
  return fmt::format(
      R"(train_epochs: {0}
warmup_steps: {1}
{2}
updater {{
  type: kAdamW weight_decay: {3} decay_vectors: false{4}
  learning_rate {{ type: kCosine base_lr: {5:.3g} }}
}}
)",
      recipe.epochs, share_of_steps(recipe.warmup), survey.validates ? choosing : "", recipe.decay,
      recipe.clip_norm > 0 ? fmt::format(" clip_norm: {}", recipe.clip_norm) : "", recipe.rate);
}

std::string PrintNet(const Survey& survey, const Recipe& recipe) {
  std::string text = "neuralnet {\n";
  for (LayerProto input : survey.inputs) {
    const bool trains = input.include().empty() || input.include(0) == kTrain;
    input.MergeFrom(recipe.input);
    if (trains && recipe.augment.ByteSizeLong() > 0) *input.mutable_augment_conf() = recipe.augment;
    text += PrintLayer("layer", input, "  ");
  }
  text += "\n";
  for (const LayerProto& layer : recipe.layers) text += PrintLayer("layer", layer, "  ");
  if (survey.masks())
    return text +
           "  layer { type: kDiceLoss loss_weight: 0.2 }\n  layer { type: kPixelSoftmaxLoss }\n}\n";
  const char* const loss = survey.multi_label ? "kBinaryCrossEntropyLoss" : "kMSELoss";
  return fmt::format("{}  layer {{ type: {} }}\n}}\n", text,
                     survey.classes ? "kSoftmaxLoss" : loss);
}

std::string PrintWeights(const InitOptions& options, const Recipe& recipe, bool published) {
  if (options.from.empty()) return "";
  std::string text;
  if (!published) {
    JobProto weights;
    weights.add_checkpoint_path(init::PathToWrite(options.from));
    text = "# Write `frozen: true` in a layer or block to keep it as it is.\n" +
           io::PrintPrototxt(weights);
  }
  text += Print("weights_conf", recipe.weights, "");
  return text + (recipe.lora ? Print("lora_conf", *recipe.lora, "") : "") + "\n";
}

std::optional<init::StartingEncoder> FindEncoder(const io::Path& from) {
  if (from.empty()) return std::nullopt;
  RequireModelAt(from);
  const io::Path path = ModelPathIn(from);
  const std::optional<JobProto> job =
      io::ModelFolder::IsAt(path) || io::Exists(path.parent_path() / "config.json")
          ? DescribeModel(path)
          : IfReadable([&] { return DescribeModel(path); });
  if (!job) return std::nullopt;
  const LayerProto* const block = FindPretrained(job->neuralnet());
  const std::optional<models::Encoder> family =
      block != nullptr ? models::EncoderIn(*block) : std::nullopt;
  if (!family) return std::nullopt;
  Require(TrainingInputFor(job->neuralnet(), "data") != nullptr,
          "{}: its net has no input \"data\"; copy the job that trained it", path.string());
  return init::StartingEncoder{init::PathToWrite(path), ReadModel(path), *job, *family};
}

std::string TaskOf(const Survey& survey) {
  if (survey.masks()) return fmt::format("masks of {} classes", survey.outputs);
  if (survey.classes) return fmt::format("{} classes", survey.outputs);
  return fmt::format("{} {}{}", survey.outputs, survey.multi_label ? "label" : "real target",
                     survey.outputs == 1 ? "" : "s");
}

Recipe RecipeFor(const Survey& survey, const InitOptions& options,
                 const init::StartingEncoder* encoder) {
  if (survey.masks()) {
    Require(
        options.from.empty() || encoder != nullptr,
        "{}: a U-Net starts from a published encoder, such as hf:timm/resnet18.a1_in1k; to go on "
        "from a U-Net, leave out --from, and give singa train --weights",
        options.from.string());
    return init::ForMasks(survey, encoder);
  }
  if (encoder != nullptr) return init::FromEncoder(survey, *encoder, options.full);
  return options.from.empty() ? init::FromScratch(survey) : init::FromModel(survey, options.from);
}

NewJob Compose(const InitOptions& options) {
  const std::vector<std::string> tasks = {"classes", "multi-label", "regression",
                                          "masks",   "text",        "chat"};
  Require(options.task.empty() || std::ranges::count(tasks, options.task) > 0,
          "--task is \"{}\", and must be one of {}; without it, the data shows the task",
          options.task, ListSome(tasks));
  Require(io::MayExist(options.data), "there is no file or folder \"{}\"", options.data.string());
  const std::optional<init::StartingEncoder> encoder = FindEncoder(options.from);
  if (encoder) {
    Require(!init::IsLanguageTask(options.task),
            "{}: this is an encoder, and --task {} needs a language model", options.from.string(),
            options.task);
  } else if (std::optional<NewJob> job = init::TryLanguageJob(options)) {
    return *std::move(job);
  }
  Require(!options.full || encoder,
          "--full is for a published model in --from; any other is trained in full");
  const Survey survey = init::SurveyData(options, encoder ? &*encoder : nullptr);
  Recipe recipe = RecipeFor(survey, options, encoder ? &*encoder : nullptr);
  NewJob job{.findings = survey.findings};
  if (std::string trial = init::TryAugmentation(survey, recipe); !trial.empty())
    job.findings.push_back(std::move(trial));
  job.findings.push_back(fmt::format("the job trains {} for {}, over {} epochs", recipe.summary,
                                     TaskOf(survey), recipe.epochs));
  if (!recipe.advice.empty()) job.findings.push_back(recipe.advice);
  job.text = fmt::format(
      "# Predicts {}. `singa check` shows the data and the net, and `singa train` runs "
      "it.\n{}{}\n{}{}",
      TaskOf(survey), init::PrintName(options), PrintSchedule(survey, recipe),
      PrintWeights(options, recipe, encoder.has_value()), PrintNet(survey, recipe));
  return job;
}

}  // namespace

NewJob InitJob(const InitOptions& options) {
  try {
    return Compose(options);
  } catch (const FieldError& error) {  // There is no job yet that has such a field.
    throw InputError(error.what());
  }
}

}  // namespace singa
