#include "tools/init/survey.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "config/queries.h"
#include "core/check.h"
#include "core/text.h"
#include "data/catalog.h"
#include "data/class_names.h"
#include "data/format.h"
#include "data/hold_out.h"
#include "data/image/pixel_format.h"
#include "data/open_input.h"
#include "data/table/text_table.h"
#include "data/user_data.h"
#include "io/formats/delimited_text.h"
#include "io/memory/memory_data.h"
#include "io/model_folder.h"
#include "predict/redirect.h"
#include "tools/init/data_layout.h"
#include "tools/init/kept_head.h"
#include "tools/init/label_survey.h"
#include "tools/init/recipe.h"
#include "tools/init/table/table_survey.h"
#include "tools/init/validation_survey.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa::init {
namespace {

/// How many samples are enough to tell a typical size, or a mean.
constexpr int64_t kLookedAt = 512;

/// With three digits, so that the job is easy to read.
double Rounded(double value) { return io::ParseNumber(fmt::format("{:.3g}", value)).value_or(0); }

/// The mean and the deviation, which is 1 for a constant.
std::pair<double, double> MomentsOf(std::span<const float> values) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  for (const float value : values) mean += value / count;
  double variance = 0;
  for (const float value : values) variance += (value - mean) * (value - mean) / count;
  const bool constant = std::ranges::count(values, values.front()) == std::ssize(values);
  const double deviation = constant ? 1 : Rounded(std::sqrt(variance));
  return {std::fabs(mean) < 10 * deviation ? Rounded(mean) : mean, deviation};
}

/// For a vector, each value is a channel, unless they are many.
void Measure(const data::Dataset& dataset, Survey& survey) {
  constexpr int64_t kMostChannels = 64;
  const int64_t channels =
      survey.shape[0] <= kMostChannels && survey.shape.rank() != 2 ? survey.shape[0] : 1;
  const int64_t size = dataset.info().size;
  std::vector<std::vector<float>> values(channels);
  for (int64_t index = 0; index < size; index += 1 + size / kLookedAt) {
    const std::vector<float> sample = data::ReadFloats(dataset, index);
    for (size_t i = 0; i < sample.size(); ++i)
      values[i * channels / sample.size()].push_back(sample[i]);
  }
  for (const std::vector<float>& channel : values) {
    const auto [mean, deviation] = MomentsOf(channel);
    survey.mean.push_back(static_cast<float>(mean));
    survey.deviation.push_back(static_cast<float>(deviation));
  }
}

/// Returns the task, which is "regression" for whole numbers that would wrongly pass for classes.
/// Records and IDX files hold classes by custom.
std::string TaskOfLabels(const data::Dataset& dataset, const std::string& task, Survey& survey) {
  if (survey.forecasts()) return "regression";
  const data::Dataset::Info& info = dataset.info();
  const std::span<const float> labels = data::ClassesOf(info);
  if (!task.empty() || labels.empty() || !info.labels.class_names.empty() ||
      (survey.inputs.front().type() != kArrayInput && !survey.image_files()))
    return task;
  const auto [low, high] = std::ranges::minmax(labels);
  if (low > 1 || 2 * (high + 1) > static_cast<float>(info.size) || !AreCounts(dataset)) return task;
  survey.findings.push_back(fmt::format(
      "the whole numbers from {} to {} are taken for quantities; --task classes takes them for "
      "classes",
      low, high));
  return "regression";
}

/// Returns whether a program's array of labels holds codes, which then name the classes.
bool SurveyCodesInMemory(const data::Dataset::Info& info, const std::string& task, Survey& survey) {
  LayerProto& input = survey.inputs.front();
  if (input.type() != kArrayInput || !io::IsMemoryPath(input.store_conf().path()) ||
      (!task.empty() && task != "classes"))
    return false;
  const std::vector<std::string> names = NamesOfCodes(info.labels, !task.empty());
  if (names.empty()) return false;
  input.mutable_store_conf()->mutable_class_name()->Assign(names.begin(), names.end());
  survey.classes = true;
  survey.outputs = std::ssize(names);
  return true;
}

/// Decides between classes and real targets. The first get names if a list's numbers are not their
/// places, and the second a scale.
void SurveyLabels(const data::Dataset::Info& info, const std::string& task, Survey& survey) {
  constexpr size_t kMostCodes = 10;
  const bool marks =
      std::ranges::all_of(info.labels.values, [](float label) { return label == 0 || label == 1; });
  survey.multi_label = marks && info.labels.shape.rank() == 1 &&
                       (task == "multi-label" || (task.empty() && info.labels.shape[0] > 1));
  Require(task != "multi-label" || survey.multi_label,
          "{}: multi-label needs a 0 or a 1 for each label, or in a table one column of tags",
          info.source);
  if (survey.multi_label) {
    survey.outputs = info.labels.shape[0];
    return;
  }
  Require(task != "regression" || info.labels.class_names.empty(),
          "{}: its labels are names, and regression needs numbers", info.source);
  const auto classes = task == "regression" ? std::span<const float>() : data::ClassesOf(info);
  Require(task != "classes" || !classes.empty(),
          "{}: classes need one label for each sample, which is a name or a whole number",
          info.source);
  std::set<float> distinct;
  for (const float label : classes) distinct.insert(label);
  int64_t named = std::ssize(info.labels.class_names);
  int64_t numbered = classes.empty() ? 0 : std::llround(*distinct.rbegin()) + 1;
  const bool repeats = 2 * std::ssize(distinct) <= info.size;
  if (named == 0 && survey.image_files() && repeats && numbered > std::ssize(distinct) &&
      (distinct.size() <= kMostCodes || numbered == std::ssize(distinct) + 1)) {
    for (const float code : distinct)
      survey.inputs.front().mutable_store_conf()->add_class_name(fmt::format("{:.0f}", code));
    named = numbered = std::ssize(distinct);
  }
  // Ages from 18 on are whole numbers too, but they do not start where classes do.
  const bool starts_low =
      !distinct.empty() && (*distinct.begin() <= 1 || distinct.size() <= kMostCodes);
  survey.classes = named > 0 || task == "classes" || (starts_low && 2 * numbered <= info.size);
  survey.outputs = survey.classes ? std::max(named, numbered) : info.labels.shape.elements();
  Require(!survey.classes || survey.outputs > 1, "{}: it has only one class, and two are needed",
          info.source);
  if (survey.classes && (named > 0 || numbered == std::ssize(distinct))) return;
  if (survey.inputs.front().type() == kTableInput || task == "regression") return;
  survey.findings.push_back(
      survey.classes
          ? fmt::format("classes count from 0, and {} of the {} have no samples",
                        numbered - std::ssize(distinct), numbered)
          : "the labels are taken for real targets; classes are single numbers that count from 0");
}

void ScaleTargets(const data::Labels& labels, LayerProto& input) {
  constexpr int64_t kMostTargets = 64;
  const int64_t width = labels.shape.elements();
  for (int64_t target = 0; width <= kMostTargets && target < width; ++target) {
    std::vector<float> values;
    for (int64_t i = target; i < std::ssize(labels.values); i += width)
      values.push_back(labels.values[i]);
    const auto [mean, deviation] = MomentsOf(values);
    ColumnProto& scale = *input.mutable_store_conf()->add_target_scale();
    scale.set_mean(mean);
    scale.set_std(deviation);
  }
}

/// Samples such as [64, 64, 13] are images with their bands last, as satellites give them.
void FindBandsLast(Survey& survey) {
  LayerProto probe = survey.inputs.front();
  const Shape shape = OpenInput(probe)->info().shape;
  if (shape.rank() != 3 || shape[0] <= 4 || shape[2] >= std::min(shape[0], shape[1]) ||
      shape[1] == shape[2])
    return;
  for (LayerProto& input : survey.inputs) SetShape(input, {shape[2], shape[0], shape[1]});
}

/// A competition's test file lacks the target's column, or leaves it empty.
bool HasTargets(const LayerProto& input) {
  const io::Table table =
      io::TableReader::Open(input.store_conf().path(), data::HintsOf(input))->Read(kLookedAt);
  const std::optional<size_t> column = table.Find(input.table_conf().target(0));
  return column && table.columns[*column].bytes() > table.rows();
}

/// Has the catalog give the table that the survey has read, so that it is read only once.
void ProvideTable(data::TypedTable table, const LayerProto& probe, DataCatalog& catalog) {
  LayerProto fit = probe;
  const std::shared_ptr<const data::Dataset> dataset =
      data::TokenizesTable(probe)
          ? data::OpenTextTable(fit, std::move(table), *catalog.VocabularyOf(probe)->tokenizer())
          : data::OpenTable(fit, std::move(table));
  const std::vector<std::string>& names = dataset->info().labels.class_names;
  fit.mutable_store_conf()->mutable_class_name()->Assign(names.begin(), names.end());
  catalog.InheritFit(fit);
  catalog.Provide(probe, dataset);
}

/// Returns an input that reads the training data for the survey.
LayerProto ProbeOf(const InitOptions& options, bool pretrained, DataCatalog& catalog,
                   Survey& survey) {
  if (survey.image_files()) {
    const int64_t rows = SurveyImages(options, survey);
    LayerProto probe = ProbeOfImages(survey, pretrained);
    EmbedColumns(survey, rows, probe);
    return probe;
  }
  if (survey.inputs.front().type() == kArrayInput) FindBandsLast(survey);
  if (survey.inputs.front().type() != kTableInput) return survey.inputs.front();
  data::TypedTable table = SurveyTable(options, survey);
  LayerProto probe = survey.inputs.front();
  EmbedColumns(survey, static_cast<int64_t>(table.rows()), probe);
  ProvideTable(std::move(table), probe, catalog);
  return probe;
}

/// Opens the validation and test data as training will, and leaves out what has no labels.
std::vector<std::string> SurveyOthers(DataCatalog& catalog, std::vector<LayerProto>& inputs) {
  std::vector<std::string> findings;
  for (auto input = inputs.begin() + 1; input != inputs.end();) {
    if (data::IsTable(*input) && !HasTargets(catalog.Fitted(*input))) {
      findings.push_back(input->store_conf().path() + " is left out, as it has no labels");
      input = inputs.erase(input);
      continue;
    }
    if (inputs.front().has_mask_conf() && !HasMasks(*input)) {
      findings.push_back(input->store_conf().path() + " is left out, as it has no masks");
      input = inputs.erase(input);
      continue;
    }
    const std::shared_ptr<const data::Dataset> dataset = catalog.Open(*input);
    const data::Dataset::Info& info = dataset->info();
    std::ranges::copy(info.notices, std::back_inserter(findings));
    findings.push_back(info.labelled()
                           ? fmt::format("{} is the {} data", info.source,
                                         input->include(0) == kVal ? "validation" : "test")
                           : info.source + " is left out, as it has no labels");
    input = info.labelled() ? input + 1 : inputs.erase(input);
  }
  if (inputs.size() == 1) inputs.front().clear_include();
  return findings;
}

/// It is empty if there is no model to start from, or none that can be read.
JobProto JobOfModel(const io::Path& from, const StartingEncoder* encoder) {
  if (encoder != nullptr) return encoder->job;
  if (from.empty() || io::ModelFolder::IsAt(ModelPathIn(from))) return {};
  return IfReadable([&] { return DescribeModel(ModelPathIn(from)); }).value_or(JobProto());
}

}  // namespace

const LayerProto* Survey::earlier_input() const {
  return TrainingInputFor(earlier.neuralnet(), "data");
}

const TableProto* Survey::earlier_table() const {
  const LayerProto* const input = earlier_input();
  return input != nullptr && !input->table_conf().target().empty() ? &input->table_conf() : nullptr;
}

Survey SurveyData(const InitOptions& options, const StartingEncoder* encoder) {
  const bool tokenizes = encoder != nullptr && encoder->family.reads_text();
  Survey survey = FindInputs(options, tokenizes);
  survey.earlier = JobOfModel(options.from, encoder);
  if (survey.earlier_input() != nullptr && !io::ModelFolder::IsAt(ModelPathIn(options.from)))
    survey.earlier_samples.Add(io::ReadMetadata(ModelPathIn(options.from)));
  DataCatalog catalog;
  if (tokenizes) {
    ProvideTokenizer(encoder->file, catalog);
    const auto known = std::ranges::find_if(encoder->job.neuralnet().layer(), data::TokenizesTable);
    Require(known != encoder->job.neuralnet().layer().end(), "{}: its input has no tokenizer",
            encoder->path);
    for (LayerProto& input : survey.inputs) *input.mutable_text_conf() = known->text_conf();
  }
  const LayerProto probe = ProbeOf(options, encoder != nullptr, catalog, survey);
  const std::shared_ptr<const data::Dataset> dataset = catalog.Open(probe);
  const data::Dataset::Info& info = dataset->info();
  Require(info.labelled(), "{}: it has no labels; {}", info.source,
          io::IsMemoryPath(options.data) ? "give them beside the samples"
          : survey.image_files()
              ? "put the images in a folder for each class, or list them with their labels in a "
                "table beside the folder"
              : "an .npz needs arrays x and y, and an IDX file its labels beside it");
  if (!survey.image_files()) survey.shape = SampleShape(probe, dataset.get());
  if (survey.masks()) {
    *survey.inputs.front().mutable_mask_conf() = catalog.Fitted(probe).mask_conf();
    survey.outputs = std::ssize(info.labels.class_names);
    DescribeMasks(survey);
  } else {
    const std::string task = TaskOfLabels(*dataset, options.task, survey);
    if (!SurveyCodesInMemory(info, task, survey)) SurveyLabels(info, task, survey);
  }

  const std::vector<std::string> others = SurveyOthers(catalog, survey.inputs);
  NoteRepeatedSamples(catalog, survey);
  const std::shared_ptr<const data::Dataset> trained = HoldOut(dataset, encoder != nullptr, survey);
  survey.source = info.source;
  survey.all_samples = info.size;
  survey.samples = trained->info().size;
  if (survey.classes && options.time.empty() && probe.table_conf().has_time())
    RequireClassesOnBothSides(*dataset, *trained, probe.table_conf().time());
  DescribeGap(*dataset, survey);
  if (probe.type() != kTableInput) Measure(*trained, survey);
  if (survey.pictures.transparent && survey.mean.size() % 2 == 0)
    survey.mean.back() = survey.deviation.back() = 128;  // However few are not opaque.
  survey.training_data = catalog.Fitted(probe);
  data::FitPixelFormat(*dataset, survey.training_data);
  if (probe.type() != kTableInput && !survey.classes && !survey.multi_label && !survey.masks())
    ScaleTargets(trained->info().labels, survey.inputs.front());
  SurveyEarlierHead(survey);
  for (LayerProto& input : survey.inputs) input.clear_text_conf();  // The model gives it.
  std::ranges::copy(data::Describe(*dataset, survey.inputs.front().store_conf()),
                    std::back_inserter(survey.findings));
  std::ranges::copy(info.notices, std::back_inserter(survey.findings));
  std::ranges::copy(others, std::back_inserter(survey.findings));
  return survey;
}

}  // namespace singa::init
