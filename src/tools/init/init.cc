#include "singa/tools/init.h"

#include <algorithm>

#include "core/check.h"
#include "io/prototxt/prototxt.h"
#include "tools/init/job_text.h"
#include "tools/init/language_job.h"
#include "tools/init/recipe.h"

namespace singa {
namespace {

using init::Print;
using init::PrintLayer;
using init::Recipe;
using init::Survey;

std::string PrintSchedule(const Survey& survey, const Recipe& recipe) {
  constexpr int64_t kMostValidations = 20;
  const int64_t batch = recipe.input.store_conf().batchsize(0);
  const int64_t steps = (recipe.epochs * survey.samples + batch - 1) / batch;
  const int64_t validations = std::min(recipe.epochs, kMostValidations);
  return fmt::format(R"(train_epochs: {}
warmup_steps: {}

# The run folder stands for the model that is best on the validation data.
validate_freq: {}
validate_after: {}
early_stop_patience: {}  # validations without a better one

updater {{
  type: kAdamW weight_decay: {} decay_vectors: false
  learning_rate {{ type: kCosine base_lr: {} }}
}}
)",
                     recipe.epochs, steps / 20, steps / validations + 1, steps / validations + 1,
                     kMostValidations * 3 / 4, recipe.decay, recipe.rate);
}

std::string PrintNet(const Survey& survey, const Recipe& recipe) {
  std::string text = "neuralnet {\n";
  for (LayerProto input : survey.inputs) {
    const bool trains = input.include().empty() || input.include(0) == kTrain;
    input.MergeFrom(recipe.input);
    if (trains && recipe.augment.ByteSizeLong() > 0) *input.mutable_augment_conf() = recipe.augment;
    if (trains && recipe.augment.mirror())
      text += "  # Remove `mirror` if left and right matter.\n";
    text += PrintLayer("layer", input, "  ");
  }
  text += "\n";
  for (const LayerProto& layer : recipe.layers) text += PrintLayer("layer", layer, "  ");
  return fmt::format("{}  layer {{ type: {} }}\n}}\n", text,
                     survey.classes ? "kSoftmaxLoss" : "kMSELoss");
}

NewJob Compose(const InitOptions& options) {
  if (std::optional<NewJob> job = init::TryLanguageJob(options)) return *std::move(job);
  Require(!options.full, "--full is for a language model in --from; any other is trained in full");
  const Survey survey = init::SurveyData(options);
  const Recipe recipe =
      options.from.empty() ? init::FromScratch(survey) : init::FromModel(survey, options.from);
  NewJob job{.findings = survey.findings};
  const std::string task =
      fmt::format("{} {}{}", survey.outputs, survey.classes ? "classes" : "real target",
                  survey.classes || survey.outputs == 1 ? "" : "s");
  job.findings.push_back(
      fmt::format("the job trains {} for {}, over {} epochs", recipe.summary, task, recipe.epochs));

  job.text = fmt::format(
      "# Predicts {}. `singa check` shows the data and the net, and `singa train` runs it.\n{}{}\n",
      task, init::PrintName(options), PrintSchedule(survey, recipe));
  if (!options.from.empty()) {
    JobProto weights;
    weights.add_checkpoint_path(init::PathToWrite(options.from));
    job.text += "# Write `frozen: true` in a layer or block to keep it as it is.\n" +
                io::PrintPrototxt(weights) + Print("weights_conf", recipe.weights, "") + "\n";
  }
  job.text += PrintNet(survey, recipe);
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
