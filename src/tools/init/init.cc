#include "singa/tools/init.h"

#include <algorithm>

#include "config/queries.h"
#include "core/check.h"
#include "core/text.h"
#include "data/user_data.h"
#include "io/file_tree.h"
#include "io/folder.h"
#include "io/formats/delimited_text.h"
#include "io/prototxt/prototxt.h"
#include "models/encoders/encoder_model.h"
#include "tools/init/job_text.h"
#include "tools/init/kept_head.h"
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

/// Returns the job's `calibration` for that value of --threshold.
CalibrationProto CalibrationFor(const std::string& goal) {
  const std::map<std::string, CalibrationProto::Goal> goals = {
      {"f1", CalibrationProto::kF1},
      {"balanced-accuracy", CalibrationProto::kBalancedAccuracy},
      {"accuracy", CalibrationProto::kAccuracy}};
  const size_t equals = std::min(goal.find('='), goal.size());
  const std::string name = Lowered(goal.substr(0, equals));
  const double least = io::ParseNumber(goal.substr(std::min(equals + 1, goal.size()))).value_or(0);
  CalibrationProto conf;
  if (goals.contains(name) && equals == goal.size()) conf.set_maximize(goals.at(name));
  if (name == "recall" && least > 0 && least <= 1) conf.set_min_recall(least);
  if (name == "precision" && least > 0 && least <= 1) conf.set_min_precision(least);
  Require(goal.empty() || conf.ByteSizeLong() > 0,
          "--threshold is \"{}\", and must be f1, balanced-accuracy, accuracy, or such as "
          "recall=0.9 or precision=0.9",
          goal);
  return conf;
}

/// Returns the threshold that the user asks for, or else the one that the head was calibrated for.
std::optional<CalibrationProto> ThresholdOf(const Survey& survey, const std::string& goal) {
  Require(goal.empty() || (survey.classes && survey.outputs == 2 && survey.validates),
          "--threshold needs two classes, and data to validate on");
  const CalibrationProto conf =
      goal.empty() && survey.keeps_head() ? survey.earlier.calibration() : CalibrationFor(goal);
  return conf.ByteSizeLong() > 0 ? std::optional(conf) : std::nullopt;
}

std::string PrintCalibration(const Survey& survey, const Recipe& recipe, const std::string& goal) {
  const std::optional<CalibrationProto> threshold = ThresholdOf(survey, goal);
  if (!survey.classes) return "";
  if (recipe.calibrates || threshold)
    return "best_metric: \"loss\"\n" +
           Print("calibration", threshold.value_or(CalibrationProto()), "");
  // A net on texts goes on gaining accuracy while it grows overconfident.
  const bool texts = !survey.inputs.front().table_conf().text().empty();
  return texts || (survey.keeps_head() && survey.earlier.has_calibration()) ? "calibration {}\n"
                                                                            : "";
}

/// The latest rows are the most like those to come, but a threshold needs them to stay unseen.
bool NeedsRefit(const Survey& survey, const std::string& goal) {
  const LayerProto& input = survey.inputs.front();
  return input.table_conf().has_time() && input.store_conf().validation_fraction() > 0 &&
         !ThresholdOf(survey, goal);
}

std::string PrintSchedule(const Survey& survey, const Recipe& recipe, const std::string& goal) {
  // With cycles, it outlasts the last but one, which is a quarter of the run, and half of the last.
  const int64_t patience = recipe.cycles > 1 ? recipe.most_validations * 5 / 8 : 15;
  const int64_t batch = recipe.input.store_conf().batchsize(0);
  const int64_t steps = (recipe.epochs * survey.samples + batch - 1) / batch;
  const auto share_of_steps = [&](double share) {
    return static_cast<int64_t>(share * static_cast<double>(steps));
  };
  const int64_t validations = recipe.averaged > 0 || recipe.cycles > 1
                                  ? recipe.most_validations
                                  : std::min(recipe.epochs, recipe.most_validations);
  std::string choosing = fmt::format(
      "\n# The run keeps the model that is best on the validation data.\n"
      "validate_freq: {0}\nvalidate_after: {0}\n",
      recipe.cycles > 1 ? std::max<int64_t>(steps / validations, 1) : steps / validations + 1);
  if (recipe.most_validations > patience)
    choosing +=
        fmt::format("early_stop_patience: {}  # validations without a better one\n", patience);
  choosing += PrintCalibration(survey, recipe, goal);
  if (NeedsRefit(survey, goal))
    choosing += "refit: true  # then train once more, with the latest rows too\n";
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
  learning_rate {{ type: kCosine base_lr: {5:.3g}{6} }}
}}
)",
      recipe.epochs, share_of_steps(recipe.warmup), survey.validates ? choosing : "", recipe.decay,
      (recipe.clip_norm > 0 ? fmt::format(" clip_norm: {}", recipe.clip_norm) : "") +
          (recipe.beta2 > 0 ? fmt::format(" adam_conf {{ beta2: {} }}", recipe.beta2) : ""),
      recipe.rate,
      recipe.cycles > 1 ? fmt::format(" cosine_conf {{ cycles: {} }}", recipe.cycles) : "");
}

std::string PrintNet(const Survey& survey, const Recipe& recipe) {
  std::string text = "neuralnet {\n";
  for (LayerProto input : survey.inputs) {
    const bool trains = input.include().empty() || input.include(0) == kTrain;
    input.MergeFrom(recipe.input);
    if (survey.keeps_head()) init::LeaveLabelsToModel(*survey.earlier_input(), input);
    if (trains && recipe.augment.ByteSizeLong() > 0) *input.mutable_augment_conf() = recipe.augment;
    text += PrintLayer("layer", input, "  ");
  }
  text += "\n";
  for (const LayerProto& layer : recipe.layers) text += PrintLayer("layer", layer, "  ");
  if (survey.keeps_head()) return text + "}\n";
  if (survey.masks()) text += "  layer { type: kDiceLoss loss_weight: 0.2 }\n";
  std::string loss = LayerType_Name(survey.loss());
  if (survey.classes && recipe.label_smoothing > 0)
    loss += fmt::format(" softmaxloss_conf {{ label_smoothing: {:.2g} }}", recipe.label_smoothing);
  return fmt::format("{}  layer {{ type: {} }}\n}}\n", text, loss);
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
  if (recipe.weights.ByteSizeLong() > 0) text += Print("weights_conf", recipe.weights, "");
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
  if (!family && io::ModelFolder::IsAt(path)) return std::nullopt;
  if (!family) return init::FindImportedTextEncoder(path, ReadModel(path), *job);
  Require(TrainingInputFor(job->neuralnet(), "data") != nullptr,
          "{}: its net has no input \"data\"; copy the job that trained it", path.string());
  return init::StartingEncoder{init::PathToWrite(path), ReadModel(path), *job, *family};
}

std::string TaskOf(const Survey& survey) {
  const int64_t outputs = survey.kept_outputs.value_or(survey.outputs);
  if (survey.masks()) return fmt::format("masks of {} classes", outputs);
  if (survey.forecasts())
    return outputs == 1 ? "the next step" : fmt::format("the next {} steps", outputs);
  if (survey.classes) return fmt::format("{} classes", outputs);
  return fmt::format("{} {}{}", outputs, survey.multi_label ? "label" : "real target",
                     outputs == 1 ? "" : "s");
}

Recipe RecipeFor(const Survey& survey, const InitOptions& options,
                 const init::StartingEncoder* encoder) {
  const bool published = encoder != nullptr && !encoder->imported;
  Require((options.mean.empty() && options.deviation.empty()) ||
              (!options.from.empty() && encoder == nullptr && survey.images()),
          "--mean and --std are for an imported net of pictures in --from");
  if (survey.masks() && (options.from.empty() || published)) return init::ForMasks(survey, encoder);
  Recipe recipe = published ? init::FromEncoder(survey, *encoder, options.full)
                            : (options.from.empty() ? init::FromScratch(survey)
                                                    : init::FromModel(survey, options, encoder));
  if (survey.columns > 0 && (encoder != nullptr || survey.image_files()))
    init::JoinColumns(survey, recipe);
  return recipe;
}

/// Describes the samples as the net gets them, which for pictures the recipe decides.
std::vector<std::string> DescribeSamples(const Survey& survey, const Recipe& recipe) {
  const Shape written = data::WrittenShape(recipe.input.store_conf());
  const Shape shape = written.rank() > 0 ? written : survey.shape;
  const bool table = survey.inputs.front().type() == kTableInput;
  std::vector<std::string> findings = {
      fmt::format("{} has {} samples{}, of which {} are trained on", survey.source,
                  survey.all_samples, table ? "" : " " + shape.ToString(), survey.samples)};
  if (!survey.pictures.transparent) return findings;
  findings.push_back(
      shape[0] % 2 == 0
          ? "the pictures have transparency, which the net sees"
          : fmt::format("the pictures have transparency, and the net sees them on a {} background",
                        recipe.input.image_conf().has_background() ? "grey" : "white"));
  return findings;
}

NewJob Compose(const InitOptions& options) {
  const std::vector<std::string> tasks = {"classes", "multi-label", "regression", "forecast",
                                          "masks",   "text",        "chat"};
  Require(options.task.empty() || std::ranges::count(tasks, options.task) > 0,
          "--task is \"{}\", and must be one of {}; without it, the data shows the task",
          options.task, ListSome(tasks));
  Require(options.task == "forecast" || (options.series.empty() && options.horizon == 0),
          "--series and --horizon go with --task forecast");
  Require(options.horizon >= 0, "a forecast's horizon is at least 1");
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
  NewJob job{.findings = DescribeSamples(survey, recipe)};
  std::ranges::copy(survey.findings, std::back_inserter(job.findings));
  if (std::string trial = init::TryAugmentation(survey, recipe); !trial.empty())
    job.findings.push_back(std::move(trial));
  job.findings.push_back(fmt::format("the job trains {} for {}, over {} epochs", recipe.summary,
                                     TaskOf(survey), recipe.epochs));
  if (NeedsRefit(survey, options.threshold))
    job.findings.back() += ", and then refits on all the samples";
  if (!recipe.advice.empty()) job.findings.push_back(recipe.advice);
  job.text = fmt::format(
      "# Predicts {}. `singa check` shows the data and the net, and `singa train` runs "
      "it.\n{}{}\n{}{}",
      TaskOf(survey), init::PrintName(options), PrintSchedule(survey, recipe, options.threshold),
      PrintWeights(options, recipe, encoder && !encoder->imported), PrintNet(survey, recipe));
  return job;
}

/// A run's refit has seen the rows that a new job would validate on, and its best model has not.
InitOptions FromValidatedModel(InitOptions options) {
  if (!options.from.empty())
    options.from =
        BestBesideRefit(io::IsFolder(options.from) ? options.from / kModelFileName : options.from)
            .value_or(options.from);
  return options;
}

/// There is no job yet, so a message names only the option that does the same as a job's field.
std::string WithoutFields(std::string message) {
  constexpr std::string_view kEnd = " in a job)";
  for (size_t end = message.find(kEnd); end != std::string::npos; end = message.find(kEnd, end)) {
    const size_t start = message.rfind(" (table_conf.", end);
    if (start == std::string::npos) break;
    message.erase(start, end + kEnd.size() - start);
    end = start;
  }
  return message;
}

}  // namespace

NewJob InitJob(const InitOptions& options) {
  try {
    NewJob job = Compose(FromValidatedModel(options));
    std::ranges::transform(job.findings, job.findings.begin(), WithoutFields);
    return job;
  } catch (const InputError& error) {
    throw InputError(WithoutFields(error.what()));
  }
}

}  // namespace singa
