#include "tools/init/survey.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/catalog.h"
#include "data/format.h"
#include "data/hold_out.h"
#include "data/image/channels.h"
#include "data/image/image_list.h"
#include "data/open_input.h"
#include "data/table/columns.h"
#include "data/user_data.h"
#include "io/folder.h"
#include "io/formats/zip.h"
#include "predict/redirect.h"
#include "weights/model_file.h"

namespace singa::init {
namespace {

using data::DataKind;

/// Returns a kUserInput for data that shows no format.
DataKind KindOfData(const io::Path& path) {
  return data::KindOfData(path).value_or(DataKind{kUserInput});
}

namespace fs = std::filesystem;

/// How many samples are enough to tell a typical size, or a mean.
constexpr int64_t kLookedAt = 512;

LayerProto InputOf(const DataKind& kind, const io::Path& path, Phase phase) {
  LayerProto input;
  input.set_name("data");
  input.set_type(kind.type);
  input.add_include(phase);
  input.mutable_store_conf()->set_path(fs::absolute(path).lexically_normal());
  if (!kind.backend.empty()) input.mutable_store_conf()->set_backend(kind.backend);
  return input;
}

/// Whatever its case. Empty if the folder has none of them.
io::Path FirstOf(const io::Path& folder, std::initializer_list<std::string> names) {
  std::error_code ignored;  // It may only be the parent of the data.
  const std::vector<io::Path> entries = io::EntriesOf(folder.empty() ? "." : folder, ignored);
  for (const std::string& name : names) {
    for (const io::Path& entry : entries) {
      if (Lowered(entry.filename().string()) == Lowered(name)) return folder / entry.filename();
    }
  }
  return {};
}

io::Path ValidationIn(const io::Path& folder) {
  return FirstOf(folder, {"val", "valid", "validation", "dev"});
}
io::Path TestIn(const io::Path& folder) { return FirstOf(folder, {"test", "testing"}); }

/// The test set that by custom lies beside or within that training set, or nothing.
io::Path CustomaryTestOf(const DataKind& kind, const io::Path& data) {
  if (kind.backend.starts_with("cifar")) return FirstOf(data, {"test_batch.bin", "test.bin"});
  const std::string name = data.filename().string();
  if (kind.type != kIdxInput || !name.starts_with("train-")) return {};
  return FirstOf(data.parent_path(), {"t10k-" + name.substr(6), "test-" + name.substr(6)});
}

/// Whether the folder is that of the class of trains, and not a part of the data.
bool IsClass(const io::Path& train) {
  if (!io::IsFolder(train) || KindOfData(train).type != kImageInput ||
      !ValidationIn(train.parent_path()).empty() || !TestIn(train.parent_path()).empty())
    return false;
  const auto folders = [](const io::Path& within) {
    return std::ranges::count_if(io::EntriesOf(within), [](const io::Path& entry) {
      return io::IsFolder(entry) && !entry.filename().string().starts_with('.');
    });
  };
  return folders(train) == 0 && folders(train.parent_path()) > 1;
}

/// An input for each of x_train, x_val and x_test that an .npz has, if it has the first.
std::vector<LayerProto> PartsOfArchive(const io::Path& path) {
  const auto file = std::make_shared<const io::InputFile>(path);
  if (!io::IsZip(*file)) return {};
  const io::ZipFile archive(file);
  const auto has = [&](const std::string& name) {
    return std::ranges::count(archive.members(), name + ".npy", &io::ZipFile::Member::name) > 0;
  };
  std::vector<LayerProto> inputs;
  for (const auto& [phase, ending] :
       {std::pair<Phase, std::string>(kTrain, "_train"), {kVal, "_val"}, {kTest, "_test"}}) {
    const std::string samples = has("X" + ending) ? "X" + ending : "x" + ending;
    if (!has(samples) || !has("y" + ending) || (phase != kTrain && inputs.empty())) continue;
    ArrayProto& conf =
        *inputs.emplace_back(InputOf({kArrayInput}, path, phase)).mutable_array_conf();
    conf.set_samples(samples);
    conf.set_labels("y" + ending);
  }
  return inputs;
}

std::vector<LayerProto> FindInputs(const InitOptions& options, bool needs_table) {
  Require(io::Exists(options.data), "there is no file or folder \"{}\"", options.data.string());
  io::Path train = FirstOf(options.data, {"train", "training"});
  io::Path validation;
  io::Path test;
  if (train.empty() || IsClass(train)) {
    train = options.data;
  } else {
    validation = ValidationIn(options.data);
    test = TestIn(options.data);
  }
  DataKind kind = KindOfData(train);
  const std::string ending = Lowered(train.extension());
  Require(
      kind.type != kUserInput || (ending != ".json" && ending != ".jsonl"),
      "{}: singa init writes no job for JSON; write one with a kJsonInput, as in docs/fields.md",
      train.string());
  if (kind.type == kUserInput)
    kind.type = options.targets.empty() && !needs_table ? kImageInput : kTableInput;
  Require(!needs_table || (kind.type == kTableInput && !io::IsFolder(train)),
          "{}: {} is an encoder of text, which trains on a CSV or TSV file of texts and labels",
          train.string(), options.from.string());
  Require(kind.type == kTableInput ||
              (options.targets.empty() && options.ignore.empty() && options.texts.empty()),
          "{}: --target, --text and --ignore name the columns of a table, and go with --target on "
          "a CSV or "
          "TSV file",
          train.string());
  if (test.empty()) test = CustomaryTestOf(kind, train);

  std::vector<LayerProto> inputs;
  if (kind.type == kArrayInput) inputs = PartsOfArchive(train);
  if (inputs.empty()) inputs.push_back(InputOf(kind, train, kTrain));
  if (!validation.empty()) inputs.push_back(InputOf(kind, validation, kVal));
  if (!test.empty()) inputs.push_back(InputOf(kind, test, kTest));
  if (options.encoding.empty()) return inputs;
  Require(kind.type == kTableInput || (kind.type == kImageInput && !io::IsFolder(train)),
          "{}: --encoding is for a table or a list of images", train.string());
  for (LayerProto& input : inputs) input.mutable_store_conf()->set_encoding(options.encoding);
  return inputs;
}

/// The median of the shorter sides, in colour unless they are all grey.
Shape TypicalShapeOf(const io::Path& path, const std::string& encoding) {
  data::ImageList list;
  try {
    list = data::ListImages(path, encoding);
  } catch (const InputError& error) {
    if (io::IsFolder(path)) throw;
    Fail("{}; for a table, name the column to predict with --target", error.what());
  }
  std::vector<int64_t> sides;
  bool grey = true;
  for (size_t i = 0; i < list.images.size(); i += 1 + list.images.size() / 64) {
    try {
      const io::Image image =
          data::WithChannels(io::DecodeImage(io::ReadImageFile(list.images[i].file)), 3);
      sides.push_back(std::min(image.height, image.width));
      for (size_t at = 0; grey && at < image.bytes.size(); ++at)
        grey = image.bytes[at] == image.bytes[at / 3 * 3];
    } catch (const InputError&) {
      continue;  // Opening them all says what is wrong with it.
    }
  }
  std::ranges::sort(sides);
  const int64_t side = sides.empty() ? 1 : sides[sides.size() / 2];
  return {grey ? 1 : 3, side, side};
}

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
  const std::set<float> distinct(classes.begin(), classes.end());
  int64_t named = std::ssize(info.labels.class_names);
  int64_t numbered = classes.empty() ? 0 : std::llround(*distinct.rbegin()) + 1;
  const bool repeats = 2 * std::ssize(distinct) <= info.size;
  if (named == 0 && survey.image_files() && repeats && numbered > std::ssize(distinct) &&
      (distinct.size() <= kMostCodes || numbered == std::ssize(distinct) + 1)) {
    for (const float code : distinct)
      survey.inputs.front().mutable_store_conf()->add_class_name(fmt::format("{:.0f}", code));
    named = numbered = std::ssize(distinct);
  }
  survey.classes = named > 0 || task == "classes" || (numbered > 0 && 2 * numbered <= info.size);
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

/// Opens the validation and test data as training will, and leaves out what has no labels.
std::vector<std::string> SurveyOthers(DataCatalog& catalog, std::vector<LayerProto>& inputs) {
  std::vector<std::string> findings;
  for (auto input = inputs.begin() + 1; input != inputs.end();) {
    const std::shared_ptr<const data::Dataset> dataset = catalog.Open(*input);
    const data::Dataset::Info& info = dataset->info();
    findings.push_back(info.labelled()
                           ? fmt::format("{} is the {} data", info.source,
                                         input->include(0) == kVal ? "validation" : "test")
                           : info.source + " is left out, as it has no labels");
    input = info.labelled() ? input + 1 : inputs.erase(input);
  }
  if (inputs.size() == 1) inputs.front().clear_include();
  return findings;
}

}  // namespace

Survey SurveyData(const InitOptions& options, const StartingEncoder* encoder) {
  constexpr int64_t kSmallSide = 32;
  constexpr int64_t kFewSamples = 2000;
  constexpr int64_t kEnoughToSpare = 8000;
  constexpr int64_t kManySamples = 100000;
  const bool tokenizes = encoder != nullptr && encoder->family.reads_text();
  Survey survey{FindInputs(options, tokenizes)};
  DataCatalog catalog;
  if (tokenizes) {
    ProvideTokenizer(encoder->file, catalog);
    const auto known = std::ranges::find_if(encoder->job.neuralnet().layer(), data::TokenizesTable);
    Require(known != encoder->job.neuralnet().layer().end(), "{}: its input has no tokenizer",
            encoder->path);
    for (LayerProto& input : survey.inputs) *input.mutable_text_conf() = known->text_conf();
  }
  if (survey.inputs.front().type() == kTableInput) SurveyTable(options, survey);
  LayerProto probe = survey.inputs.front();
  if (survey.image_files()) {
    survey.shape = TypicalShapeOf(probe.store_conf().path(), options.encoding);
    for (const int64_t size : {survey.shape[0], kSmallSide, kSmallSide})
      probe.mutable_store_conf()->add_shape(static_cast<int32_t>(size));
  }
  const std::shared_ptr<const data::Dataset> dataset = catalog.Open(probe);
  const data::Dataset::Info& info = dataset->info();
  Require(info.labelled(), "{}: it has no labels; {}", info.source,
          survey.image_files()
              ? "put the images in a folder for each class, or list them with a label after each"
              : "an .npz needs arrays x and y, and an IDX file its labels beside it");
  if (!survey.image_files()) survey.shape = SampleShape(probe, dataset.get());

  SurveyLabels(info, options.task, survey);

  const std::vector<std::string> others = SurveyOthers(catalog, survey.inputs);
  std::shared_ptr<const data::Dataset> trained = dataset;
  if (std::ranges::none_of(survey.inputs, [](const LayerProto& input) {
        return std::ranges::count(input.include(), kVal) > 0;
      })) {
    double fraction = info.size < kFewSamples ? 0.2 : (info.size < kManySamples ? 0.1 : 0.02);
    // Fine-tuning is short, and has few models to choose among.
    if (encoder != nullptr && info.size >= kEnoughToSpare) fraction /= 2;
    survey.inputs.front().mutable_store_conf()->set_validation_fraction(fraction);
    ValidationSplitProto split;
    trained = data::PartOf(dataset, fraction, split, false);
  }
  survey.samples = trained->info().size;
  if (probe.type() != kTableInput) Measure(*trained, survey);
  if (probe.type() != kTableInput && !survey.classes && !survey.multi_label)
    ScaleTargets(trained->info().labels, survey.inputs.front());
  survey.findings.insert(
      survey.findings.begin(),
      fmt::format("{} has {} samples{}, of which {} are trained on", info.source, info.size,
                  tokenizes ? "" : " " + survey.shape.ToString(), survey.samples));
  for (LayerProto& input : survey.inputs) input.clear_text_conf();  // The model gives it.
  std::ranges::copy(data::Describe(*dataset, probe.store_conf()),
                    std::back_inserter(survey.findings));
  std::ranges::copy(info.notices, std::back_inserter(survey.findings));
  std::ranges::copy(others, std::back_inserter(survey.findings));
  return survey;
}

}  // namespace singa::init
