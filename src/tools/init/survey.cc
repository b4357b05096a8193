#include "tools/init/survey.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/catalog.h"
#include "data/format.h"
#include "data/hold_out.h"
#include "data/image/image_list.h"
#include "data/open_input.h"
#include "data/table/columns.h"
#include "data/user_data.h"
#include "io/folder.h"
#include "io/formats/zip.h"
#include "predict/redirect.h"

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

std::vector<LayerProto> FindInputs(const InitOptions& options) {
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
  if (kind.type == kUserInput) kind.type = options.targets.empty() ? kImageInput : kTableInput;
  Require(kind.type == kTableInput || (options.targets.empty() && options.ignore.empty()),
          "{}: --target and --ignore name the columns of a table, and go with --target on a CSV or "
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

/// Finds the columns that only name their rows, and a target whose numbers are classes.
void SurveyTable(const InitOptions& options, Survey& survey) {
  constexpr size_t kMostClasses = 10;
  constexpr size_t kMostCategories = 1000;
  LayerProto& input = survey.inputs.front();
  const io::Table table =
      io::Table::Read(input.store_conf().path(), {}, options.targets, options.encoding);
  TableProto& conf = *input.mutable_table_conf();
  conf.mutable_target()->Add(options.targets.begin(), options.targets.end());
  conf.mutable_ignore()->Add(options.ignore.begin(), options.ignore.end());
  for (size_t column = 0; column < table.columns.size(); ++column) {
    const std::string& name = table.columns[column];
    if (name.empty() || std::ranges::count(options.ignore, name) > 0) continue;
    Require(!data::HasImageEnding(table.rows.front().cells[column]),
            "{}: \"{}\" names images; to train on them, leave out --target, and have the labels in "
            "a column named \"label\"; or else --ignore it",
            table.source, name);
    std::set<std::string_view> distinct;
    bool whole = true;
    bool counts = table.rows.size() > kMostClasses;
    double before = table.NumberIn(table.rows.front().cells[column]).value_or(0) - 1;
    for (const io::Record& row : table.rows) {
      const double number = table.NumberIn(row.cells[column]).value_or(0.5);
      counts = counts && number == std::exchange(before, number) + 1;
      if (io::IsMissing(row.cells[column])) continue;
      distinct.insert(row.cells[column]);
      whole = whole && number == std::floor(number);
    }
    if (std::ranges::count(options.targets, name) > 0) {
      if (options.targets.size() > 1 || !whole || distinct.size() > kMostClasses) continue;
      conf.add_categorical(name);
      survey.findings.push_back(
          fmt::format("\"{}\" has only {} different whole numbers, which are taken for classes",
                      name, distinct.size()));
    } else if (counts || (!data::LooksNumeric(table, column) &&
                          distinct.size() > std::min(kMostCategories, table.rows.size() / 2))) {
      conf.add_ignore(name);
      survey.findings.push_back(
          fmt::format("\"{}\" is ignored, as it seems only to name its rows", name));
    }
  }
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
      const io::Image image = io::DecodeImage(io::ReadImageFile(list.images[i].file));
      sides.push_back(std::min(image.height, image.width));
      for (size_t at = 0; grey && at < image.rgb.size(); ++at)
        grey = image.rgb[at] == image.rgb[at / 3 * 3];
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
void SurveyLabels(const data::Dataset::Info& info, Survey& survey) {
  constexpr size_t kMostCodes = 10;
  const std::span<const float> classes = data::ClassesOf(info);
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
  survey.classes = named > 0 || (numbered > 0 && 2 * numbered <= info.size);
  survey.outputs = survey.classes ? std::max(named, numbered) : info.labels.shape.elements();
  Require(!survey.classes || survey.outputs > 1, "{}: it has only one class, and two are needed",
          info.source);
  if (survey.classes && (named > 0 || numbered == std::ssize(distinct))) return;
  if (survey.inputs.front().type() == kTableInput) return;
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

Survey SurveyData(const InitOptions& options) {
  constexpr int64_t kSmallSide = 32;
  constexpr int64_t kFewSamples = 2000;
  constexpr int64_t kManySamples = 100000;
  Survey survey{FindInputs(options)};
  if (survey.inputs.front().type() == kTableInput) SurveyTable(options, survey);
  LayerProto probe = survey.inputs.front();
  if (survey.image_files()) {
    survey.shape = TypicalShapeOf(probe.store_conf().path(), options.encoding);
    for (const int64_t size : {survey.shape[0], kSmallSide, kSmallSide})
      probe.mutable_store_conf()->add_shape(static_cast<int32_t>(size));
  }
  DataCatalog catalog;
  const std::shared_ptr<const data::Dataset> dataset = catalog.Open(probe);
  const data::Dataset::Info& info = dataset->info();
  Require(info.labelled(), "{}: it has no labels; {}", info.source,
          survey.image_files()
              ? "put the images in a folder for each class, or list them with a label after each"
              : "an .npz needs arrays x and y, and an IDX file its labels beside it");
  if (!survey.image_files()) survey.shape = SampleShape(probe, dataset.get());

  SurveyLabels(info, survey);

  const std::vector<std::string> others = SurveyOthers(catalog, survey.inputs);
  std::shared_ptr<const data::Dataset> trained = dataset;
  if (std::ranges::none_of(survey.inputs, [](const LayerProto& input) {
        return std::ranges::count(input.include(), kVal) > 0;
      })) {
    const double fraction = info.size < kFewSamples ? 0.2 : (info.size < kManySamples ? 0.1 : 0.02);
    survey.inputs.front().mutable_store_conf()->set_validation_fraction(fraction);
    ValidationSplitProto split;
    trained = data::PartOf(dataset, fraction, split, false);
  }
  survey.samples = trained->info().size;
  if (probe.type() != kTableInput) Measure(*trained, survey);
  if (probe.type() != kTableInput && !survey.classes)
    ScaleTargets(trained->info().labels, survey.inputs.front());
  survey.findings.insert(survey.findings.begin(),
                         fmt::format("{} has {} samples {}, of which {} are trained on",
                                     info.source, info.size, survey.shape, survey.samples));
  std::ranges::copy(data::Describe(*dataset, probe.store_conf()),
                    std::back_inserter(survey.findings));
  std::ranges::copy(info.notices, std::back_inserter(survey.findings));
  std::ranges::copy(others, std::back_inserter(survey.findings));
  return survey;
}

}  // namespace singa::init
