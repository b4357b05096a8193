#include "singa/job/model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <mutex>
#include <numeric>

#include "config/queries.h"
#include "core/text.h"
#include "data/format.h"
#include "data/image/pixel_format.h"
#include "io/model_folder.h"
#include "net/input/input_layer.h"
#include "net/passes/passes.h"
#include "predict/generation.h"
#include "predict/image/segmenter.h"
#include "predict/loaded_model.h"
#include "predict/port_reader.h"
#include "predict/predictors.h"
#include "predict/redirect.h"
#include "predict/sample_reader.h"
#include "predict/scorer.h"
#include "predict/testing.h"
#include "predict/text_reader.h"
#include "predict/token_predictor.h"
#include "train/checkpoint_base.h"
#include "weights/first_weights.h"
#include "weights/model_file.h"
#include "weights/read_model.h"
#include "weights/stored_adapters.h"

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

std::vector<std::string> NamesOf(const std::vector<FieldSpec>& fields) {
  std::vector<std::string> names;
  std::ranges::transform(fields, std::back_inserter(names), &FieldSpec::name);
  return names;
}

/// Classes that have names keep them at each position, as in "3.noun".
std::vector<std::string> NamesOfValues(const OutputPort& port) {
  const Shape& shape = port.spec.shape;
  if (!port.has_classes || shape.rank() != 2 || port.labeller.store_conf().class_name().empty())
    return OutputNamesOf(port.labeller, shape.elements(), port.classifies());
  const std::vector<std::string> classes = OutputNamesOf(port.labeller, shape[1], true);
  std::vector<std::string> names;
  for (int64_t position = 0; position < shape[0]; ++position) {
    for (const std::string& name : classes) names.push_back(fmt::format("{}.{}", position, name));
  }
  return names;
}

}  // namespace

class Model::State {
 public:
  /// `path` is empty unless the model is a file of singa's.
  State(io::TensorFile file, const io::Path& path, std::string source, const ModelOptions& options)
      : model_(std::move(file), path, std::move(source), options) {
    DescribePorts();

    constexpr int64_t kCpuBatch = 32;  // More gains nothing there, and leaves other lanes idle.
    const bool gpu = model_.shapes->setup().device->asynchronous();
    const int64_t batch =
        gpu ? model_.shapes->batch_size() : std::min(model_.shapes->batch_size(), kCpuBatch);
    // A GPU has one queue, which a second lane keeps filled.
    const int lanes =
        gpu ? std::min(2, model_.device.threads) : model_.device.threads / model_.lane_threads;
    predictors_ = std::make_unique<Predictors>(
        [this](const Predictors::NetSize& size) { return model_.Build(size); }, *ports_,
        Predictors::Options{lanes, options.batch_size > 0 ? options.batch_size : batch, !gpu});
  }

  const Ports& ports() const { return *ports_; }
  const std::vector<FieldSpec>& inputs() const { return inputs_; }
  const std::vector<FieldSpec>& outputs() const { return outputs_; }
  int64_t output_size() const { return output_size_; }
  bool classifies() const { return outputs_.size() == 1 && ports_->outputs.front().classifies(); }

  /// The one input port, which must have reals of one length.
  const FieldSpec& plain_input() const {
    if (inputs_.size() != 1 || inputs_.front().integer || inputs_.front().varies) {
      Fail("{}: it takes {}, and not one array of reals; use PredictFields", model_.source,
           ListSome(NamesOf(inputs_)));
    }
    return inputs_.front();
  }

  /// The layer of that port.
  const Layer& input() const {
    plain_input();
    return *model_.shapes->layers()[ports_->inputs.front().layer];
  }

  /// Takes a column for each input port, and returns the outputs in the user's units.
  std::vector<FieldValues> Predict(int64_t rows,
                                   std::span<const Predictors::Column> columns) const {
    std::vector<FieldValues> results = predictors_->Run(rows, columns);
    for (size_t i = 0; i < results.size(); ++i)
      ToUsersUnits(ports_->outputs[i].labeller, outputs_[i].shape.elements(), results[i].reals);
    return results;
  }

  std::vector<FieldValues> Predict(int64_t rows, std::span<const FieldValues* const> values) const {
    std::vector<Predictors::Column> columns;
    for (const FieldValues* each : values) columns.push_back({BytesIn(*each), each->lengths});
    return Predict(rows, columns);
  }

  /// Returns the values of all outputs, sample by sample.
  std::vector<float> Join(std::vector<FieldValues> results) const {
    if (results.size() == 1) return std::move(results.front().reals);
    Require(std::ranges::none_of(outputs_, &FieldSpec::varies),
            "{}: an output that varies in length cannot share its rows with another; ask for one "
            "at a time",
            model_.source);
    std::vector<float> joined;
    const int64_t rows = std::ssize(results.front().reals) / outputs_.front().shape.elements();
    for (int64_t row = 0; row < rows; ++row) {
      for (size_t i = 0; i < results.size(); ++i) {
        const int64_t width = outputs_[i].shape.elements();
        std::copy_n(results[i].reals.begin() + row * width, width, std::back_inserter(joined));
      }
    }
    return joined;
  }

  void PredictInputFiles(const std::map<std::string, io::Path>& files,
                         const std::function<void(const Prediction&)>& on_result) const {
    Require(!inputs_.empty(), "{}: its output depends on no input", model_.source);
    ReadPorts(*model_.shapes, *ports_, files, reading(), Answering(on_result));
  }

  /// Returns what predicts a batch of values, and passes on each result.
  TextReader::OnBatch Answering(const std::function<void(const Prediction&)>& on_result) const {
    return [&](std::span<const FieldValues* const> values, std::span<Prediction> batch) {
      std::vector<FieldValues> results = Predict(ports_->CountRows(values), values);
      const std::vector<int64_t> lengths = results.front().lengths;
      const std::vector<float> joined = Join(std::move(results));
      std::span<const float> left = joined;
      for (size_t i = 0; i < batch.size(); ++i) {
        batch[i].values =
            left.first(lengths.empty() ? output_size()
                                       : lengths[i] * outputs_.front().shape.Sample().elements());
        left = left.subspan(batch[i].values.size());
        on_result(batch[i]);
      }
    };
  }

  bool encodes_text() const {
    const auto is_tokens = [&](const InputPort& port) {
      return port.layer == 0 && port.field != nullptr;
    };
    return data::TokenizesTable(model_.shapes->layers().front()->ToProto()) &&
           std::ranges::all_of(ports_->inputs, is_tokens);
  }

  TextReader text_reader() const {
    Require(encodes_text(), "{}: it is no encoder of text", model_.source);
    return {model_.shapes->layers().front()->ToProto(), *vocabulary()->tokenizer(), *ports_,
            reading()};
  }

  /// Returns the results for what `read` gives to the function that it is called with.
  std::vector<float> Collect(const std::function<void(const TextReader::OnBatch&)>& read) const {
    std::vector<float> values;
    read(Answering([&](const Prediction& result) {
      values.insert(values.end(), result.values.begin(), result.values.end());
    }));
    return values;
  }

  /// Returns the name of the one input layer that the ports are of.
  const std::string& InputLayerName() const {
    std::vector<std::string> names;
    for (const Layer* layer : model_.shapes->layers()) {
      if (layer->role() == LayerRole::kData) names.push_back(layer->name());
    }
    Require(names.size() == 1,
            "{}: its output depends on {} inputs; name a file for each, as in --input {}=FILE",
            model_.source, names.size(), fmt::join(names, "=FILE --input "));
    return model_.shapes->layers().front()->name();
  }

  /// They are made when they are first asked for, as a language model has tens of millions.
  const std::vector<std::string>& names() const {
    std::call_once(named_, [this] {
      for (const OutputPort& port : ports_->outputs) {
        for (const std::string& name : NamesOfValues(port))
          names_.push_back(outputs_.size() > 1 ? JoinPath(port.spec.name, name) : name);
      }
    });
    return names_;
  }
  SampleReader::Options reading() const {
    const bool binary =
        std::ranges::any_of(model_.job.proto().neuralnet().layer(), [](const LayerProto& layer) {
          return BuiltinKindOf(layer).probabilities == Probabilities::kSigmoid;
        });
    return {model_.device.threads,   model_.encoding, classifies() ? output_size() : 0, binary,
            model_.device.on_notice, output_size()};
  }
  SampleReader reader() const { return {input().ToProto(), plain_input().shape, reading()}; }
  bool segments() const {
    return inputs_.size() == 1 && outputs_.size() == 1 && ports_->outputs.front().has_classes &&
           outputs_.front().shape.rank() == 3 && ports_->outputs.front().labeller.has_mask_conf();
  }
  Segmenter segmenter(const Model& model) const {
    Require(segments(), "{}: it was not trained on masks", model_.source);
    return {input().ToProto(), plain_input().shape,
            [&model](std::span<const float> samples) { return model.Predict(samples); }};
  }
  const std::string& encoding() const { return model_.encoding; }

  void WithGenerator(const GenerateOptions& options,
                     const std::function<void(const Generator&)>& work) const {
    Require(inputs_.size() == 1 && model_.shapes->setup().outputs.empty(),
            "{}: only a model with one input generates, and from its main output", model_.source);
    const Generator generator(model_, options);
    predictors_->InLane([&] { work(generator); });
  }

  Report Test(const InputRedirect& redirect, bool answers = false) const {
    const ModelTest test(model_, redirect);
    Report report;
    predictors_->Alone([&] { report = answers ? test.MeasureWithAnswers() : test.Measure(); });
    return report;
  }

  /// Returns null unless it is a language model.
  const LayerProto* FindTextInput() const {
    if (inputs_.size() != 1) return nullptr;
    const LayerProto& proto = model_.shapes->layers()[ports_->inputs.front().layer]->ToProto();
    return data::IsText(proto) ? &proto : nullptr;
  }

  std::shared_ptr<const data::Vocabulary> vocabulary() const {
    Require(FindTextInput() != nullptr || encodes_text(),
            "{}: it is no model of text, so it has no tokens", model_.source);
    std::call_once(has_vocabulary_, [this] {
      vocabulary_ = model_.shapes->setup().data->VocabularyOf(
          model_.shapes->layers()[ports_->inputs.front().layer]->ToProto());
    });
    Require(vocabulary_ != nullptr, "{}: it has no vocabulary", model_.source);
    return vocabulary_;
  }

  void PredictTokens(const io::Path& file, const OnToken& on_token) const {
    singa::PredictTokens(model_, *ports_, vocabulary(), *predictors_, file, on_token);
  }

 private:
  void DescribePorts() {
    ports_ = std::make_unique<const Ports>(model_.job.proto().neuralnet(), *model_.shapes);
    const Ports& ports = *ports_;
    for (const InputPort& port : ports.inputs) inputs_.push_back(port.spec);
    for (const OutputPort& port : ports.outputs) {
      Require(std::ranges::count(outputs_, port.spec.name, &FieldSpec::name) == 0,
              "{}: the output \"{}\" is asked for twice", model_.source, port.spec.name);
      outputs_.push_back(port.spec);
      output_size_ += port.spec.shape.elements();
    }
  }

  LoadedModel model_;
  int64_t output_size_ = 0;
  mutable std::once_flag named_, has_vocabulary_;
  mutable std::shared_ptr<const data::Vocabulary> vocabulary_;
  mutable std::vector<std::string> names_;
  std::unique_ptr<const Ports> ports_;
  std::vector<FieldSpec> inputs_, outputs_;
  std::unique_ptr<Predictors> predictors_;
};

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Model Model::Load(const std::filesystem::path& path, const ModelOptions& options) {
  RequireOptions(options);
  const io::Path file = ModelPathIn(path);
  return Model(std::make_unique<State>(ReadMergedModel(file),
                                       io::ModelFolder::IsAt(file) ? io::Path() : file,
                                       file.string(), options));
}

Model Model::FromBytes(std::span<const std::byte> bytes, const ModelOptions& options) {
  RequireOptions(options);
  constexpr const char* kSource = "the model in memory";
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  io::TensorFile file = io::ParseTensors(content, kSource);
  if (BaseNameIn(file).empty()) MergeAdapters(file, kSource);
  return Model(std::make_unique<State>(std::move(file), io::Path(), kSource, options));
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
  std::vector<Guess> guesses;
  for (auto at = order.begin(); at != last; ++at)
    guesses.push_back({*at, output_names()[*at], probabilities[*at]});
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

std::vector<float> Model::PredictRows(std::span<const TableRow> rows) const {
  if (!state_->encodes_text()) return Predict(state_->reader().OfRows(rows));
  return state_->Collect(
      [&](const auto& on_batch) { state_->text_reader().ReadRows(rows, on_batch); });
}

std::vector<float> Model::PredictTexts(std::span<const std::string> texts,
                                       std::span<const std::string> seconds) const {
  return state_->Collect(
      [&](const auto& on_batch) { state_->text_reader().ReadTexts(texts, seconds, on_batch); });
}

void Model::PredictFiles(std::span<const std::filesystem::path> files,
                         const std::function<void(const Prediction&)>& on_result,
                         std::span<const std::string> keep) const {
  const std::string& input = state_->InputLayerName();
  if (state_->encodes_text()) {
    for (const io::Path& file : files)
      state_->text_reader().ReadFile(file, keep, state_->Answering(on_result));
    return;
  }
  if (inputs().size() != 1 || inputs().front().name != input || has_tokenizer()) {
    Require(keep.empty(),
            "only the columns of a table can be kept, and the model was not trained on one");
    for (const io::Path& file : files) PredictInputFiles({{input, file}}, on_result);
    return;
  }
  state_->reader().ReadFiles(
      files, keep, [&](std::span<const float> samples, std::span<Prediction> batch) {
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
  if (!has_tokenizer() && !state_->encodes_text()) {
    state_->PredictInputFiles(files, on_result);
    return;
  }
  const std::string& input = state_->InputLayerName();
  Require(files.size() == 1 && files.contains(input), "the model takes one file, for \"{}\"",
          input);
  if (state_->encodes_text()) {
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
