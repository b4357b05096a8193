#include "singa/tools/init.h"

#include <algorithm>
#include <sstream>

#include "core/check.h"
#include "io/formats/delimited_text.h"
#include "io/prototxt/prototxt.h"
#include "tools/init/recipe.h"
#include "weights/model_file.h"

namespace singa {
namespace {

using init::Recipe;
using init::Survey;

/// Its fields, as many to a line as fit. One that is too long for any is broken between its own.
std::string Wrapped(const google::protobuf::Message& message, const std::string& indent,
                    size_t column) {
  constexpr size_t kWidth = 96;
  std::vector<std::vector<std::string>> fields;
  std::istringstream lines(io::PrintPrototxt(message));
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(' ') && line != "}") fields.emplace_back();
    fields.back().push_back(" " + std::string(io::Trimmed(line)));
  }
  std::string text;
  const auto make_room = [&](size_t size, const std::string& margin) {
    if (column + size <= kWidth || text.empty()) return;
    text += "\n" + margin;
    column = margin.size();
  };
  for (const std::vector<std::string>& field : fields) {
    size_t size = 0;
    for (const std::string& part : field) size += part.size();
    make_room(size, indent);
    const std::string inner(column + field.front().size(), ' ');
    for (size_t i = 0; i < field.size(); ++i) {
      if (i > 1 && field[i] != " }") make_room(field[i].size(), inner);
      text += field[i];
      column += field[i].size();
    }
  }
  return text;
}

std::string Print(const char* field, const google::protobuf::Message& message,
                  const std::string& indent) {
  const std::string opening = indent + field + " {";
  return opening + Wrapped(message, std::string(opening.size(), ' '), opening.size()) + " }\n";
}

std::string PrintLayer(const char* field, LayerProto layer, const std::string& indent) {
  if (layer.layer().empty()) return Print(field, layer, indent);
  std::string inner;
  for (const LayerProto& each : layer.layer()) inner += PrintLayer("layer", each, indent + "  ");
  for (const LayerProto& each : layer.shortcut())
    inner += PrintLayer("shortcut", each, indent + "  ");
  layer.clear_layer();
  layer.clear_shortcut();
  return fmt::format("{0}{1} {{\n{0} {2}\n{3}{0}}}\n", indent, field,
                     Wrapped(layer, indent + " ", indent.size()), inner);
}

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
  const Survey survey = init::SurveyData(options);
  const Recipe recipe =
      options.from.empty() ? init::FromScratch(survey) : init::FromModel(survey, options.from);
  NewJob job{.findings = survey.findings};
  const std::string task =
      fmt::format("{} {}{}", survey.outputs, survey.classes ? "classes" : "real target",
                  survey.classes || survey.outputs == 1 ? "" : "s");
  job.findings.push_back(
      fmt::format("the job trains {} for {}, over {} epochs", recipe.summary, task, recipe.epochs));

  JobProto name;
  const io::Path data = std::filesystem::absolute(options.data).lexically_normal();
  name.set_name(!options.name.empty()
                    ? options.name
                    : (data.has_filename() ? data : data.parent_path()).stem().string());
  job.text = fmt::format(
      "# Predicts {}. `singa check` shows the data and the net, and `singa train` runs it.\n{}{}\n",
      task, io::PrintPrototxt(name), PrintSchedule(survey, recipe));
  if (!options.from.empty()) {
    JobProto weights;
    weights.add_checkpoint_path(
        std::filesystem::absolute(ModelPathIn(options.from)).lexically_normal());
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
