#include "singa/job/model.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "core/text.h"
#include "io/idx.h"
#include "io/kvfile.h"
#include "job/fold_weights.h"
#include "job/generation.h"
#include "job/model_file.h"
#include "job/predictors.h"
#include "job/training.h"
#include "net/input_layer.h"
#include "net/param_store.h"
#include "net/passes/passes.h"
#include "train/evaluator.h"
#include "train/weights.h"

namespace singa {
namespace {

/// Points an input layer at another file. An IDX file and a kvfile may stand for each other.
void Redirect(LayerProto& input, const io::Path& data, const io::Path& labels) {
  if (input.type() == kTextInput || input.type() == kCSVInput ||
      (input.type() == kRecordInput && input.store_conf().backend() != "kvfile")) {
    Require(labels.empty(), "{}: the data of a {} holds its own labels", data.string(),
            LayerType_Name(input.type()));
    input.mutable_store_conf()->set_path(data);
    return;
  }
  std::error_code ignored;
  const bool records = std::filesystem::is_directory(data, ignored) || !io::IsIdx(data);
  Require(!records || io::IsKvFile(data), "{}: this is neither an IDX file nor a kvfile",
          data.string());
  Require(!records || labels.empty(), "{}: a kvfile holds its own labels", data.string());
  input.set_type(records ? kRecordInput : kIdxInput);
  input.clear_user_type();
  StoreProto& store = *input.mutable_store_conf();
  store.set_path(data);
  store.clear_label_path();
  if (!labels.empty()) store.set_label_path(labels);
}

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

std::shared_ptr<ParamStore> StoreToLoad(bool folded) {
  auto store = std::make_shared<ParamStore>();
  store->ExpectLoading(folded);
  return store;
}

}  // namespace

class Model::State {
 public:
  State(io::TensorFile file, std::string source, const ModelOptions& options)
      : source_(std::move(source)),
        info_(ReadModelInfo(file, source_)),
        job_(JobIn(info_, source_, options.overrides)),
        device_(options.device) {
    RequireUserLayers(file, source_);
    device_.on_notice = Once(device_.on_notice);
    device_.threads = Device::Open({.name = "cpu", .threads = device_.threads})->threads();
    DeviceOptions lane = device_;
    lane.threads = std::min(options.threads_per_batch, device_.threads);

    NetOptions net = NetOptionsOf(job_.proto(), NetPhase::kPredict);
    net.device = OpenDevice(job_.proto(), lane);
    net.on_notice = device_.on_notice;
    net.shapes_only = true;
    net.params = StoreToLoad(net.fuse);
    net.data = std::make_shared<DataCatalog>();
    ProvideStatistics(file, JobIn(info_, source_).proto(), *net.data);
    outline_ = Naming([&] { return BuildNet(job_.proto(), net); });
    FoldWeights(output().node().context->folds, source_, file);
    LoadWeights(file, *outline_);
    // Only a layer that is there for a second loss can have parameters that prediction lacks.
    std::erase_if(file.tensors,
                  [&](const auto& entry) { return net.params->Find(entry.first) != nullptr; });
    other_weights_.tensors = std::move(file.tensors);

    constexpr int64_t kCpuBatch = 32;  // More gains nothing there, and leaves other lanes idle.
    const bool gpu = net.device->asynchronous();
    const int64_t batch =
        gpu ? outline_->batch_size() : std::min(outline_->batch_size(), kCpuBatch);
    // A GPU has one queue, which a second lane keeps filled.
    const int lanes = gpu ? std::min(2, device_.threads) : device_.threads / lane.threads;
    predictors_ = std::make_unique<Predictors>(
        [this](int64_t rows) { return Build(rows); },
        Predictors::Options{lanes, options.batch_size > 0 ? options.batch_size : batch, !gpu});
  }

  const InputLayer& input() const {
    const auto inputs = std::ranges::count(outline_->layers(), LayerRole::kData, &Layer::role);
    const auto* const first = dynamic_cast<const InputLayer*>(outline_->layers().front());
    if (inputs != 1 || first == nullptr) {
      Fail("{}: its output depends on {} inputs, and prediction takes one", source_, inputs);
    }
    return *first;
  }
  const Layer& output() const { return *outline_->layers().back(); }
  int64_t output_size() const { return output().shape().elements() / outline_->batch_size(); }
  Predictors& predictors() const { return *predictors_; }

  std::string Generate(const GenerateOptions& options) const {
    input();
    const auto build = [this](const std::shared_ptr<Decoding>& decoding) {
      return Build(1, decoding);
    };
    std::string text;
    predictors_->InLane([&] { text = GenerateText(*outline_, build, source_, options); });
    return text;
  }

  /// `redirect` may be empty, or change the one input that the test net reads.
  Report Test(const std::function<void(LayerProto&, DataCatalog&)>& redirect) const {
    JobProto job = job_.proto();
    NetOptions options = outline_->options();
    options.data = options.data->WithStatisticsOnly();
    if (!redirect) {
      Require(HasOwnData(job.neuralnet(), NetPhase::kTest, true),
              "{}: its job has no test data; name a data file after the model", source_);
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
    options.phase = NetPhase::kTest;
    options.shapes_only = false;
    options.params = StoreToLoad(options.fuse);
    if (!options.device->asynchronous()) options.device = OpenDevice(job, device_);
    Report report;
    predictors_->Alone([&] { report = Naming([&] { return Evaluate(job, options); }); });
    return report;
  }

 private:
  std::shared_ptr<NeuralNet> Build(int64_t rows, std::shared_ptr<Decoding> decoding = {}) const {
    NetOptions options = outline_->options();
    options.shapes_only = false;
    options.batch_size = rows;
    options.decoding = std::move(decoding);
    return Naming([&] { return BuildNet(job_.proto(), options); });
  }

  Report Evaluate(const JobProto& job, const NetOptions& options) const {
    const Evaluator evaluator(BuildNet(job, options), std::nullopt);
    io::TensorFile weights = other_weights_;
    StoreTensors(ValuesOf(*outline_->options().params), weights);
    LoadWeights(weights, evaluator.net());
    return evaluator.Run(info_.step);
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

  void LoadWeights(io::TensorFile& file, const NeuralNet& net) const {
    const NamedTensors values = ValuesOf(*net.options().params);
    // A layer whose parameter belongs to a training-only layer may read it in another shape.
    for (const auto& [name, value] : values) {
      const auto stored = file.tensors.find(name);
      if (stored != file.tensors.end() && stored->second.bytes.size() == value.tensor.bytes()) {
        stored->second.shape.assign(value.whole.begin(), value.whole.end());
      }
    }
    const LoadSummary summary = LoadTensors(file, source_, values);
    Require(summary.missing.empty(), "{}: it has no values for {}", source_,
            ListSome(summary.missing));
  }

  const std::string source_;
  const ModelInfo info_;
  const Job job_;
  DeviceOptions device_;  // With all the threads.
  io::TensorFile other_weights_;
  std::shared_ptr<NeuralNet> outline_;  // It holds the weights, and never runs.
  std::unique_ptr<Predictors> predictors_;
};

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Model Model::Load(const std::filesystem::path& path, const ModelOptions& options) {
  RequireOptions(options);
  const io::Path file = ModelPathIn(path);
  return Model(std::make_unique<State>(io::ReadTensors(file), file.string(), options));
}

Model Model::FromBytes(std::span<const std::byte> bytes, const ModelOptions& options) {
  RequireOptions(options);
  constexpr const char* kSource = "the model in memory";
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return Model(std::make_unique<State>(io::ParseTensors(content, kSource), kSource, options));
}

Shape Model::input_shape() const { return state_->input().shape().Sample(); }
int64_t Model::output_size() const { return state_->output_size(); }
bool Model::classifies() const {
  return state_->output().ToProto().type() == kSoftmax && state_->output().shape().rank() == 2;
}

std::string Model::Generate(const GenerateOptions& options) const {
  return state_->Generate(options);
}

std::vector<float> Model::Predict(std::span<const float> samples) const {
  const int64_t size = input_shape().elements();
  Require(samples.size() % size == 0, "{} values are not a whole number of samples {}",
          samples.size(), input_shape());
  const int64_t rows = std::ssize(samples) / size;
  std::vector<float> results(rows * output_size());
  state_->predictors().Run(rows, samples, results);
  return results;
}

std::vector<float> Model::PredictBytes(std::span<const uint8_t> samples) const {
  return Predict(std::vector<float>(samples.begin(), samples.end()));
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

void Model::PredictFile(const std::filesystem::path& data,
                        const std::function<void(std::span<const float>)>& on_row) const {
  LayerProto input = state_->input().ToProto();
  Redirect(input, data, {});
  input.mutable_store_conf()->set_has_label(false);
  const std::shared_ptr<const data::Dataset> dataset = DataCatalog().Open(input);
  // A row of CSV may start with a label.
  const bool labelled =
      input.type() == kCSVInput && dataset->info().shape == Shape{input_shape().elements() + 1};
  const data::Dataset::Info& info = dataset->info();
  Require(labelled || info.shape.elements() == input_shape().elements(),
          "{}: its samples are {}, but the model takes {}", info.source, info.shape, input_shape());
  if (!labelled) SampleShape(input, dataset.get());  // Throws if the axes are in another order.
  const size_t width = output_size();
  constexpr int64_t kValuesAtOnce = int64_t{1} << 24;
  const int64_t rows =
      std::clamp<int64_t>(kValuesAtOnce / info.shape.elements() / 32 * 32, 1, 1024);
  for (int64_t first = 0; first < info.size; first += rows) {
    std::vector<float> samples;
    for (int64_t row = first; row < std::min(info.size, first + rows); ++row) {
      const std::vector<float> sample = data::ReadFloats(*dataset, row);
      samples.insert(samples.end(), sample.begin() + (labelled ? 1 : 0), sample.end());
    }
    const std::vector<float> results = Predict(samples);
    for (size_t at = 0; at < results.size(); at += width)
      on_row(std::span(results).subspan(at, width));
  }
}

Report Model::Test(const std::filesystem::path& data, const std::filesystem::path& labels) const {
  Require(!data.empty() || labels.empty(),
          "labels were given without the samples that they belong to");
  if (data.empty()) return state_->Test({});
  return state_->Test([&](LayerProto& input, DataCatalog&) { Redirect(input, data, labels); });
}

Report Model::TestOn(std::shared_ptr<DataSource> data) const {
  Require(data != nullptr, "the test data is null");
  return state_->Test([&](LayerProto& input, DataCatalog& catalog) {
    catalog.Provide(input, data::OpenSource(std::move(data), "the test data"));
  });
}

}  // namespace singa
