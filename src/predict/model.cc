#include "singa/job/model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "config/queries.h"
#include "core/text.h"
#include "data/format.h"
#include "data/image/pixel_format.h"
#include "io/model_folder.h"
#include "net/input/input_layer.h"
#include "net/passes/passes.h"
#include "predict/model_state.h"
#include "weights/first_weights.h"
#include "weights/model_file.h"
#include "weights/read_model.h"

namespace singa {
namespace {

void RequireOptions(const ModelOptions& options) {
  for (const std::string& assignment : options.overrides) {
    const auto sets = [&](const char* field) { return assignment.starts_with(field); };
    Require(sets("layer.") || sets("neuralnet.") || sets("optimize") || sets("precision") ||
                sets("deterministic"),
            "--set {}: only layers, `precision`, `deterministic` and `optimize` can be changed in "
            "a trained model",
            assignment);
  }
  Require(!options.embed || options.outputs.empty(),
          "--embed and --output each choose the output; give one");
  Require(options.threads_per_batch >= 1 && options.batch_size >= 0,
          "a model cannot have {} threads for each batch of {}", options.threads_per_batch,
          options.batch_size);
}

}  // namespace

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Model Model::Load(const std::filesystem::path& path, const ModelOptions& options) {
  RequireOptions(options);
  const io::Path file = ModelPathIn(path);
  return Model(std::make_unique<State>(
      ReadModel(file), io::ModelFolder::IsAt(file) ? io::Path() : file, file.string(), options));
}

Model Model::FromBytes(std::span<const std::byte> bytes, const ModelOptions& options) {
  RequireOptions(options);
  constexpr const char* kSource = "the model in memory";
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return Model(
      std::make_unique<State>(io::ParseTensors(content, kSource), io::Path(), kSource, options));
}

const std::vector<FieldSpec>& Model::inputs() const { return state_->inputs(); }
const std::vector<FieldSpec>& Model::outputs() const { return state_->outputs(); }
Shape Model::input_shape() const { return state_->plain_input().shape; }
int64_t Model::output_size() const { return state_->output_size(); }
bool Model::classifies() const { return state_->classifies(); }
const std::vector<std::string>& Model::output_names() const { return state_->names(); }

std::vector<std::string> Model::class_names(size_t output) const {
  Require(output < outputs().size(), "the model has no output {}", output);
  const OutputPort& port = state_->ports().outputs[output];
  if (!port.has_classes) return {};
  return OutputNamesOf(port.labeller, port.spec.shape[port.spec.shape.rank() - 1], true);
}

std::vector<Guess> Model::TopClasses(std::span<const float> probabilities, int64_t count) const {
  Require(classifies(), "the model has no classes");
  Require(std::ssize(probabilities) == output_size() && count >= 0,
          "cannot take {} classes from {} values; a sample has {}", count, probabilities.size(),
          output_size());
  std::vector<int64_t> order(probabilities.size());
  std::iota(order.begin(), order.end(), 0);
  const auto last = order.begin() + std::min(count, output_size());
  const auto rank = [&](int64_t i) {
    return std::pair(std::isnan(probabilities[i]) ? -1 : probabilities[i], i);
  };
  std::ranges::partial_sort(order, last, std::greater(), rank);
  if (order.size() == 2) {  // A threshold may choose the less likely.
    const int64_t chosen = state_->ChooseClass(probabilities);
    order = {chosen, 1 - chosen};
  }
  std::vector<Guess> guesses;
  for (const int64_t i : std::span(order).first(std::min(count, output_size())))
    guesses.push_back({i, output_names()[i], probabilities[i]});
  return guesses;
}

bool Model::reads_text() const { return state_->FindTextInput() != nullptr; }
bool Model::has_tokenizer() const {
  return reads_text() && data::HasRowsOfText(*state_->FindTextInput());
}
std::string Model::TokenText(int32_t id) const { return TextOfToken(*state_->vocabulary(), id); }

void Model::PredictTokens(const std::filesystem::path& file,
                          const std::function<void(const TokenPrediction&)>& on_token) const {
  state_->PredictTokens(file, on_token);
}

std::string Model::Generate(const GenerateOptions& options) const {
  return GenerateOne(options).text;
}

Generation Model::GenerateOne(const GenerateOptions& options) const {
  Generation result;
  state_->WithGenerator(options,
                        [&](const Generator& generator) { result = generator.ForOptions(); });
  return result;
}

void Model::GenerateFile(const std::filesystem::path& prompts, const GenerateOptions& options,
                         const std::function<bool(const Generation&)>& on_result) const {
  state_->WithGenerator(options, [&](const Generator& generator) {
    generator.ForRows(generator.ReadPrompts(prompts), on_result);
  });
}

std::vector<float> Model::Predict(std::span<const float> samples) const {
  const int64_t size = input_shape().elements();
  Require(samples.size() % size == 0, "{} values are not a whole number of samples {}",
          samples.size(), input_shape());
  const Predictors::Column column{std::as_bytes(samples)};
  return state_->Join(state_->Predict(std::ssize(samples) / size, std::span(&column, 1)));
}

std::map<std::string, FieldValues> Model::PredictFields(
    const std::map<std::string, FieldValues>& inputs) const {
  const std::vector<std::string> names = NamesOf(this->inputs());
  for (const auto& entry : inputs) {
    Require(std::ranges::count(names, entry.first) > 0, "the model has no input \"{}\"; {}",
            entry.first, Suggest(entry.first, names));
  }
  std::vector<const FieldValues*> values;
  for (const std::string& name : names) {
    Require(inputs.contains(name), "the model also needs \"{}\"", name);
    values.push_back(&inputs.at(name));
  }
  const int64_t rows = state_->ports().CountRows(values);
  state_->ports().RequireDemands(
      values, [](size_t /*port*/, int64_t row) { return fmt::format("sample {}", row + 1); });
  std::map<std::string, FieldValues> named;
  std::vector<FieldValues> results = state_->Predict(rows, values);
  for (size_t i = 0; i < results.size(); ++i) named[outputs()[i].name] = std::move(results[i]);
  return named;
}

std::vector<float> Model::PredictBytes(std::span<const uint8_t> samples) const {
  std::vector<float> values(samples.begin(), samples.end());
  data::ConversionOfValues(values, state_->input().ToProto()).Apply(values);
  return Predict(values);
}

Tensor Model::PredictTensor(const Tensor& samples) const {
  const Shape& shape = samples.shape();
  const Shape wanted = input_shape();
  Require(
      shape.rank() > 0 && (shape.Sample() == wanted || shape.Sample() == Shape{wanted.elements()} ||
                           shape.Sample().Batch(1) == wanted),
      "the tensor is {}, but the model takes a batch of samples {}", shape, wanted);
  return Tensor::FromValues({shape[0], output_size()}, Predict(samples.ToVector()),
                            samples.device());
}

std::vector<float> Model::PredictImage(std::span<const std::byte> encoded) const {
  return Predict(
      state_->reader().OfImage({reinterpret_cast<const char*>(encoded.data()), encoded.size()}));
}

bool Model::segments() const { return state_->segments(); }

Mask Model::PredictMask(std::span<const std::byte> encoded) const {
  return state_->segmenter(*this).Segment(
      {reinterpret_cast<const char*>(encoded.data()), encoded.size()});
}

void Model::PredictMaskFiles(std::span<const std::filesystem::path> files,
                             const std::function<void(const MaskPrediction&)>& on_result) const {
  state_->segmenter(*this).SegmentFiles(files, state_->reading(), on_result);
}

std::vector<float> Model::PredictTexts(std::span<const std::string> texts,
                                       std::span<const std::string> seconds) const {
  return state_->Collect(
      [&](const auto& on_batch) { state_->text_reader().ReadTexts(texts, seconds, on_batch); });
}

void Model::PredictFiles(std::span<const std::filesystem::path> files,
                         const std::function<void(const Prediction&)>& on_result,
                         std::span<const std::string> keep) const {
  if (const std::vector<std::string> layers = state_->InputLayerNames();
      layers.size() > 1 && layers.size() == files.size() && keep.empty()) {
    std::map<std::string, io::Path> named;
    for (size_t i = 0; i < files.size(); ++i) named[layers[i]] = files[i];
    PredictInputFiles(named, on_result);
    return;
  }
  const std::string& input = state_->InputLayerName();
  if (state_->reads_rows() || (!keep.empty() && data::ReadsImageFiles(state_->first_input()))) {
    state_->PredictTables(files, keep, on_result);
    return;
  }
  Require(keep.empty(),
          "only the columns of a table can be kept, and the model was not trained on one");
  if (inputs().size() != 1 || inputs().front().name != input || has_tokenizer()) {
    for (const io::Path& file : files) PredictInputFiles({{input, file}}, on_result);
    return;
  }
  state_->reader().ReadFiles(
      files, [&](std::span<const float> samples, std::span<Prediction> batch) {
        const std::vector<float> results = Predict(samples);
        Require(results.size() == batch.size() * output_size(),
                "{}: its samples do not fit the model, which takes {}", batch.front().source,
                input_shape());
        for (size_t i = 0; i < batch.size(); ++i) {
          batch[i].values = std::span(results).subspan(i * output_size(), output_size());
          on_result(batch[i]);
        }
      });
}

void Model::PredictInputFiles(const std::map<std::string, std::filesystem::path>& files,
                              const std::function<void(const Prediction&)>& on_result) const {
  if (!has_tokenizer() && (!state_->reads_rows() || state_->InputLayerNames().size() > 1)) {
    state_->PredictInputFiles(files, on_result);
    return;
  }
  const std::string& input = state_->InputLayerName();
  Require(files.size() == 1 && files.contains(input), "the model takes one file, for \"{}\"",
          input);
  if (state_->reads_rows()) {
    PredictFiles({&files.at(input), 1}, on_result);
    return;
  }
  std::vector<float> values;
  PredictTokens(files.at(input), [&](const TokenPrediction& result) {
    values.insert(values.end(), result.values.begin(), result.values.end());
    if (!result.last) return;
    on_result({.source = result.source, .row = result.row, .values = values});
    values.clear();
  });
}

Report Model::Test(const std::filesystem::path& data, const std::filesystem::path& labels) const {
  Require(!data.empty() || labels.empty(),
          "labels were given without the samples that they belong to");
  if (data.empty()) return state_->Test({});
  return state_->Test([&](LayerProto& input, DataCatalog&) {
    const LayerProto own = input;
    Redirect(input, data, labels, state_->encoding());
    if (!data::ReadsImageFiles(input)) return;
    data::ConversionOfImageFiles(own);  // Throws if the model's range is not known.
    // Without them, the folders that happen to be there would be numbered.
    if (classifies() && input.store_conf().class_name().empty())
      input.mutable_store_conf()->mutable_class_name()->Add(output_names().begin(),
                                                            output_names().end());
  });
}

Report Model::TestAnswers(const std::filesystem::path& data) const {
  if (data.empty()) return state_->Test({}, true);
  return state_->Test(
      [&](LayerProto& input, DataCatalog&) { Redirect(input, data, {}, state_->encoding()); },
      true);
}

Report Model::TestOn(std::shared_ptr<DataSource> data) const {
  Require(data != nullptr, "the test data is null");
  return state_->Test([&](LayerProto& input, DataCatalog& catalog) {
    input.mutable_store_conf()->clear_validation_fraction();
    catalog.Provide(input, data::OpenSource(std::move(data), "the test data"));
  });
}

}  // namespace singa
