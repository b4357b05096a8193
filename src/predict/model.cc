#include "singa/job/model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <mutex>
#include <numeric>
#include <set>

#include "config/job_origin.h"
#include "config/open_device.h"
#include "core/text.h"
#include "data/format.h"
#include "data/image/pixel_format.h"
#include "io/prototxt/prototxt.h"
#include "net/input/input_layer.h"
#include "net/param_store.h"
#include "net/passes/passes.h"
#include "predict/generation.h"
#include "predict/port_reader.h"
#include "predict/predictors.h"
#include "predict/redirect.h"
#include "predict/sample_reader.h"
#include "predict/scorer.h"
#include "run/net_notices.h"
#include "run/training.h"
#include "train/checkpoint_base.h"
#include "train/evaluator.h"
#include "train/weights.h"
#include "weights/data_digest.h"
#include "weights/first_weights.h"
#include "weights/fold_weights.h"
#include "weights/model_file.h"
#include "weights/stored_paths.h"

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
  Require(options.threads_per_batch >= 1 && options.batch_size >= 0,
          "a model cannot have {} threads for each batch of {}", options.threads_per_batch,
          options.batch_size);
}

Job JobIn(const ModelInfo& info, const std::string& source,
          const std::vector<std::string>& overrides = {}) {
  return Job({.text = info.job, .overrides = overrides, .source = source, .in_model = true});
}

/// With the paths that its run folder knows, if `path` is not empty.
ModelInfo InfoOf(const io::TensorFile& file, const std::string& source, const io::Path& path) {
  ModelInfo info = ReadModelInfo(file, source);
  if (path.empty()) return info;
  JobProto job = JobOf(file, source);
  RestorePaths(job, path);
  info.job = io::PrintPrototxt(job);
  return info;
}

/// Passes each notice on once, and one at a time, however many nets give it.
NoticeCallback Once(const NoticeCallback& on_notice) {
  if (!on_notice) return {};
  struct Said {
    std::mutex mutex;
    std::set<std::string> notices;
  };
  return [on_notice, said = std::make_shared<Said>()](const std::string& notice) {
    const std::scoped_lock lock(said->mutex);
    if (said->notices.insert(notice).second) on_notice(notice);
  };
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

std::shared_ptr<ParamStore> StoreToLoad(bool folded) {
  auto store = std::make_shared<ParamStore>();
  store->ExpectLoading(folded);
  return store;
}

}  // namespace

class Model::State {
 public:
  /// `path` is empty for a model in memory.
  State(io::TensorFile file, const io::Path& path, std::string source, const ModelOptions& options)
      : source_(std::move(source)),
        info_(InfoOf(file, source_, path)),
        job_(JobIn(info_, source_, options.overrides)),
        encoding_(options.encoding),
        device_(options.device) {
    Require(BaseNameIn(file).empty(),
            "{}: it is a checkpoint whose frozen parameters are in {}; open it with Model::Load",
            source_, BaseNameIn(file));
    RequireUserLayers(file, source_);
    header_.metadata = file.metadata;
    for (int i = 0; i < job_.proto().neuralnet().layer_size() && encoding_.empty(); ++i) {
      if (IsOverridden(i, "encoding"))
        encoding_ = job_.proto().neuralnet().layer(i).store_conf().encoding();
    }
    device_.on_notice = Once(device_.on_notice);
    device_.threads = Device::Open({.name = "cpu", .threads = device_.threads})->threads();
    DeviceOptions lane = device_;
    lane.threads = std::min(options.threads_per_batch, device_.threads);

    NetSetup net = NetSetupOf(job_.proto(), NetPhase::kPredict);
    net.device = OpenDevice(job_.proto(), lane);
    net.on_notice = device_.on_notice;
    net.shapes_only = true;
    net.outputs = options.outputs;
    net.params = StoreToLoad(net.fuse);
    net.data = std::make_shared<DataCatalog>();
    ProvideStatistics(file, JobIn(info_, source_).proto(), *net.data);
    net.data->ProvideWeights(file);
    shapes_ = Naming([&] { return BuildNet(job_.proto(), net); });
    net.data->ProvideWeights({});
    FoldWeights(shapes_->layers().front()->state().context->folds, source_, file);
    LoadWeights(file, source_, *shapes_);
    // Only a layer that is there for a second loss can have parameters that prediction lacks.
    std::erase_if(file.tensors,
                  [&](const auto& entry) { return net.params->Find(entry.first) != nullptr; });
    other_weights_.tensors = std::move(file.tensors);
    for (auto& entry : other_weights_.tensors)  // The model must not depend on its file.
      entry.second.bytes = entry.second.bytes.ToString();

    DescribePorts();

    constexpr int64_t kCpuBatch = 32;  // More gains nothing there, and leaves other lanes idle.
    const bool gpu = net.device->asynchronous();
    const int64_t batch = gpu ? shapes_->batch_size() : std::min(shapes_->batch_size(), kCpuBatch);
    // A GPU has one queue, which a second lane keeps filled.
    const int lanes = gpu ? std::min(2, device_.threads) : device_.threads / lane.threads;
    predictors_ = std::make_unique<Predictors>(
        [this](const Predictors::NetSize& size) { return Build(size); }, *ports_,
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
      std::vector<std::string> names;
      std::ranges::transform(inputs_, std::back_inserter(names), &FieldSpec::name);
      Fail("{}: it takes {}, and not one array of reals; use PredictFields", source_,
           ListSome(names));
    }
    return inputs_.front();
  }

  /// The layer of that port.
  const Layer& input() const {
    plain_input();
    return *shapes_->layers()[ports_->inputs.front().layer];
  }

  /// Takes a column for each input port, and returns the outputs in the user's units.
  std::vector<FieldValues> Predict(int64_t rows,
                                   std::span<const Predictors::Column> columns) const {
    std::vector<FieldValues> results = predictors_->Run(rows, columns);
    for (size_t i = 0; i < results.size(); ++i)
      ToUsersUnits(ports_->outputs[i].labeller, outputs_[i].shape.elements(), results[i].reals);
    return results;
  }

  std::vector<FieldValues> Predict(std::span<const FieldValues* const> values) const {
    const int64_t rows = ports_->CountRows(values);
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
            source_);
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
    Require(!inputs_.empty(), "{}: its output depends on no input", source_);
    ReadPorts(*shapes_, *ports_, files, reading(),
              [&](std::span<const FieldValues* const> values, std::span<Prediction> batch) {
                std::vector<FieldValues> results = Predict(values);
                const std::vector<int64_t> lengths = results.front().lengths;
                const std::vector<float> joined = Join(std::move(results));
                std::span<const float> left = joined;
                for (size_t i = 0; i < batch.size(); ++i) {
                  batch[i].values = left.first(
                      lengths.empty() ? output_size()
                                      : lengths[i] * outputs_.front().shape.Sample().elements());
                  left = left.subspan(batch[i].values.size());
                  on_result(batch[i]);
                }
              });
  }

  /// Returns the name of the one input layer that the ports are of.
  const std::string& InputLayerName() const {
    std::vector<std::string> names;
    for (const Layer* layer : shapes_->layers()) {
      if (layer->role() == LayerRole::kData) names.push_back(layer->name());
    }
    Require(names.size() == 1,
            "{}: its output depends on {} inputs; name a file for each, as in --input {}=FILE",
            source_, names.size(), fmt::join(names, "=FILE --input "));
    return shapes_->layers().front()->name();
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
        std::ranges::any_of(job_.proto().neuralnet().layer(), [](const LayerProto& layer) {
          return BuiltinKindOf(layer).probabilities == Probabilities::kSigmoid;
        });
    return {device_.threads, encoding_, classifies() ? output_size() : 0, binary,
            device_.on_notice};
  }
  SampleReader reader() const { return {input().ToProto(), plain_input().shape, reading()}; }
  const std::string& encoding() const { return encoding_; }

  std::string Generate(const GenerateOptions& options) const {
    Require(inputs_.size() == 1 && shapes_->setup().outputs.empty(),
            "{}: only a model with one input generates, and from its main output", source_);
    const auto build = [this](const std::shared_ptr<DecodeState>& decode_state) {
      return Build({1, {}}, decode_state);
    };
    std::string text;
    predictors_->InLane([&] { text = GenerateText(*shapes_, build, source_, options); });
    return text;
  }

  /// `redirect` may be empty, or change the one input that the test net reads.
  Report Test(const std::function<void(LayerProto&, DataCatalog&)>& redirect) const {
    JobProto job = job_.proto();
    NetSetup options = shapes_->setup();
    options.data = options.data->WithStatisticsOnly();
    options.phase = NetPhase::kTest;
    std::string namesake;
    if (!redirect) {
      if (!HasOwnData(job.neuralnet(), NetPhase::kTest, true))
        options.phase = NetPhase::kValidation;
      Require(HasOwnData(job.neuralnet(), options.phase, true),
              "{}: its job has no test data; name a data file after the model", source_);
      namesake = FindOwnData(job, options.phase);
    } else {
      const PhaseFilter tests(job.neuralnet(), NetPhase::kTest);
      auto& layers = *job.mutable_neuralnet()->mutable_layer();
      const auto reads = [&](const LayerProto& layer) { return IsInput(layer) && tests(layer); };
      Require(std::ranges::count_if(layers, reads) == 1,
              "{}: its net has several inputs; name their files with --set "
              "layer.NAME.store_conf.path=FILE",
              source_);
      redirect(*std::ranges::find_if(layers, reads), *options.data);
    }
    options.shapes_only = false;
    options.params = StoreToLoad(options.fuse);
    if (!options.device->asynchronous()) options.device = OpenDevice(job, device_);
    Report report;
    predictors_->Alone([&] { report = Naming([&] { return Evaluate(job, options, namesake); }); });
    return report;
  }

 private:
  void DescribePorts() {
    ports_ = std::make_unique<const Ports>(job_.proto().neuralnet(), *shapes_);
    const Ports& ports = *ports_;
    for (const InputPort& port : ports.inputs) inputs_.push_back(port.spec);
    for (const OutputPort& port : ports.outputs) {
      Require(std::ranges::count(outputs_, port.spec.name, &FieldSpec::name) == 0,
              "{}: the output \"{}\" is asked for twice", source_, port.spec.name);
      outputs_.push_back(port.spec);
      output_size_ += port.spec.shape.elements();
    }
  }

  std::shared_ptr<NeuralNet> Build(const Predictors::NetSize& size,
                                   std::shared_ptr<DecodeState> decode_state = {}) const {
    NetSetup options = shapes_->setup();
    options.shapes_only = false;
    std::tie(options.batch_size, options.lengths) = size;
    options.decode_state = std::move(decode_state);
    return Naming([&] { return BuildNet(job_.proto(), options); });
  }

  /// Returns whether the model's options have set that field of a layer's store_conf.
  bool IsOverridden(int layer, std::string_view field) const {
    return job_.Locate(fmt::format("neuralnet.layer[{}].store_conf.{}", layer, field))
        .starts_with("--set ");
  }

  /// Returns the name of a file that is taken from the working directory, if there is one.
  std::string FindOwnData(JobProto& job, NetPhase phase) const {
    JobProto stored;
    io::ParsePrototxt(info_.job, source_, stored, io::StrayExtensions::kDrop);
    std::string namesake;
    const PhaseFilter reads(job.neuralnet(), phase);
    for (int i = 0; i < std::min(stored.neuralnet().layer_size(), job.neuralnet().layer_size());
         ++i) {
      LayerProto& layer = *job.mutable_neuralnet()->mutable_layer(i);
      if (!IsInput(layer) || !reads(layer) || !layer.store_conf().has_path()) continue;
      const io::Path path = stored.neuralnet().layer(i).store_conf().path();
      if (!IsOverridden(i, "path")) {
        if (path.is_relative()) namesake = path;
        RequireOwnData(path.is_absolute() || io::Exists(path), path,
                       "is not in the working directory");
      }
      RequireKnownFraction(stored.neuralnet().layer(i).store_conf(), layer.store_conf(), phase);
      if (!encoding_.empty()) layer.mutable_store_conf()->set_encoding(encoding_);
    }
    return namesake;
  }

  void RequireOwnData(bool found, const std::string& name, const char* problem) const {
    Require(found,
            "{}: its data \"{}\" {}, and only its run folder knows where that is; name a data file "
            "after the model",
            source_, name, problem);
  }

  /// A model of format 1 has no witnesses that would show a larger fraction to leak.
  void RequireKnownFraction(const StoreProto& stored, const StoreProto& store,
                            NetPhase phase) const {
    const bool witnessed = !stored.validation_split().witness_key().empty();
    Require(witnessed || info_.step == 0 || phase != NetPhase::kValidation ||
                store.validation_fraction() <= stored.validation_fraction(),
            "{}: a validation_fraction over its {} would hold out samples that it has been trained "
            "on; to test on other data, name that after the model",
            source_, stored.validation_fraction());
  }

  /// `namesake` is what FindOwnData returns.
  Report Evaluate(const JobProto& job, const NetSetup& options, const std::string& namesake) const {
    const Evaluator evaluator(BuildNet(job, options), std::nullopt);
    if (!namesake.empty()) {
      const std::optional<uint64_t> digest = DataDigestIn(header_, options.phase);
      RequireOwnData(digest == DigestOfData(evaluator.net()), namesake,
                     digest ? "is not in the working directory, where that name has other samples"
                            : "was never read, so a file of that name need not be it");
    }
    io::TensorFile weights = other_weights_;
    StoreTensors(ValuesOf(*shapes_->setup().params), weights);
    LoadWeights(weights, source_, evaluator.net(), shapes_.get());
    std::vector<std::string> notices;
    NoteData(evaluator.net(), notices);
    if (device_.on_notice) std::ranges::for_each(notices, device_.on_notice);
    Performance performance(evaluator.net());
    Scorer scorer;
    evaluator.Measure(info_.step, performance, [&](NeuralNet& net, Performance& measured) {
      scorer.Forward(net);
      measured.Update(net);
    });
    Report report = evaluator.ReportOf(info_.step, performance);
    scorer.AddTo(report);
    return report;
  }

  /// Nobody can look up a line of the job inside a model, so errors name just the file.
  template <typename Work>
  std::invoke_result_t<Work> Naming(const Work& work) const {
    try {
      return work();
    } catch (const FieldError& error) {
      Fail("{}: {}", source_, error.what());
    }
  }

  const std::string source_;
  const ModelInfo info_;
  const Job job_;
  std::string encoding_;  // Of the files that it is given.
  DeviceOptions device_;  // With all the threads.
  io::TensorFile header_, other_weights_;
  int64_t output_size_ = 0;
  mutable std::once_flag named_;
  mutable std::vector<std::string> names_;
  std::shared_ptr<NeuralNet> shapes_;  // It holds the weights, and never runs.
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
  return Model(std::make_unique<State>(ReadWeights(file), file, file.string(), options));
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
  std::vector<Guess> guesses;
  for (auto at = order.begin(); at != last; ++at)
    guesses.push_back({*at, output_names()[*at], probabilities[*at]});
  return guesses;
}

std::string Model::Generate(const GenerateOptions& options) const {
  return state_->Generate(options);
}

std::vector<float> Model::Predict(std::span<const float> samples) const {
  const int64_t size = input_shape().elements();
  Require(samples.size() % size == 0, "{} values are not a whole number of samples {}",
          samples.size(), input_shape());
  const Predictors::Column column{std::as_bytes(samples)};
  return state_->Join(state_->Predict(std::ssize(samples) / size, {&column, 1}));
}

std::map<std::string, FieldValues> Model::PredictFields(
    const std::map<std::string, FieldValues>& inputs) const {
  std::vector<std::string> names;
  std::ranges::transform(this->inputs(), std::back_inserter(names), &FieldSpec::name);
  for (const auto& entry : inputs) {
    Require(std::ranges::count(names, entry.first) > 0, "the model has no input \"{}\"; {}",
            entry.first, Suggest(entry.first, names));
  }
  std::vector<const FieldValues*> values;
  for (const std::string& name : names) {
    Require(inputs.contains(name), "the model also needs \"{}\"", name);
    values.push_back(&inputs.at(name));
  }
  state_->ports().CountRows(values);
  state_->ports().RequireDemands(
      values, [](size_t /*port*/, int64_t row) { return fmt::format("sample {}", row + 1); });
  std::map<std::string, FieldValues> named;
  std::vector<FieldValues> results = state_->Predict(values);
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

std::vector<float> Model::PredictRows(std::span<const TableRow> rows) const {
  return Predict(state_->reader().OfRows(rows));
}

void Model::PredictFiles(std::span<const std::filesystem::path> files,
                         const std::function<void(const Prediction&)>& on_result,
                         std::span<const std::string> keep) const {
  const std::string& input = state_->InputLayerName();
  if (inputs().size() != 1 || inputs().front().name != input) {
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
  state_->PredictInputFiles(files, on_result);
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

Report Model::TestOn(std::shared_ptr<DataSource> data) const {
  Require(data != nullptr, "the test data is null");
  return state_->Test([&](LayerProto& input, DataCatalog& catalog) {
    input.mutable_store_conf()->clear_validation_fraction();
    catalog.Provide(input, data::OpenSource(std::move(data), "the test data"));
  });
}

}  // namespace singa
