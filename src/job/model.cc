#include "singa/job/model.h"

#include <algorithm>
#include <mutex>

#include "core/text.h"
#include "io/idx.h"
#include "io/kvfile.h"
#include "job/model_file.h"
#include "job/training.h"
#include "net/input_layer.h"
#include "net/param_store.h"
#include "net/passes/passes.h"
#include "train/evaluator.h"
#include "train/weights.h"

namespace singa {
namespace {

/// Points an input layer at another file, which may be in the other format.
void Redirect(LayerProto& input, const io::Path& data, const io::Path& labels) {
  std::error_code ignored;
  const bool records = std::filesystem::is_directory(data, ignored) || !io::IsIdx(data);
  Require(!records || io::IsKvFile(data), "{}: this is neither an IDX file nor a kvfile",
          data.string());
  Require(!records || labels.empty(), "{}: a kvfile holds its own labels", data.string());
  input.set_type(records ? kRecordInput : kIdxInput);
  StoreProto& store = *input.mutable_store_conf();
  store.set_path(data);
  store.clear_label_path();
  if (!labels.empty()) store.set_label_path(labels);
}

}  // namespace

class Model::State {
 public:
  State(const io::TensorFile& file, std::string source, const ModelOptions& options)
      : source_(std::move(source)),
        info_(ReadModelInfo(file, source_)),
        job_(Job::FromString(info_.job, options.overrides, source_)) {
    NetOptions net = NetOptionsOf(job_.proto(), NetPhase::kPredict);
    net.device = OpenDevice(job_.proto(), options.device);
    net.data = std::make_shared<DataCatalog>();
    ProvideStatistics(file, Job::FromString(info_.job).proto(), *net.data);
    full_ = Naming([&] { return BuildNet(job_.proto(), net); });
    LoadWeights(file, *full_);
    // Only a layer that is there for a second loss can have parameters that prediction lacks.
    for (const auto& [name, tensor] : file.tensors) {
      if (full_->options().params->Find(name) == nullptr) other_weights_.tensors[name] = tensor;
    }
  }

  InputLayer& input() const { return InputOf(*full_); }
  const Layer& output() const { return *full_->layers().back(); }
  int64_t batch_size() const { return full_->batch_size(); }

  /// At most a batch of samples.
  std::vector<float> Predict(std::span<const float> samples) {
    const std::scoped_lock lock(mutex_);
    const int64_t rows = std::ssize(samples) / input().shape().Sample().elements();
    if (rows != batch_size() && (!partial_ || partial_->batch_size() != rows)) {
      partial_ = Naming([&] { return full_->WithBatchSize(rows); });
    }
    NeuralNet& net = rows == batch_size() ? *full_ : *partial_;
    InputOf(net).Feed(samples);
    net.Forward(false);
    return net.layers().back()->data().ToVector();
  }

  Report Test(const io::Path& data, const io::Path& labels) const {
    JobProto job = job_.proto();
    if (data.empty()) {
      Require(labels.empty(), "labels were given without the samples that they belong to");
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
      Redirect(*std::ranges::find_if(layers, reads), data, labels);
    }
    NetOptions options = full_->options();
    options.phase = NetPhase::kTest;
    options.params = nullptr;
    const Evaluator evaluator =
        Naming([&] { return Evaluator(BuildNet(job, options), std::nullopt); });
    io::TensorFile weights = other_weights_;
    StoreTensors(ValuesOf(*full_->options().params), weights);
    LoadWeights(weights, evaluator.net());
    return evaluator.Run(info_.step, [](NeuralNet& net, Performance& performance) {
      net.Forward(false);
      performance.Update(net);
    });
  }

 private:
  /// Nobody can look up a line of the job inside a model, so errors name just the file.
  template <typename Work>
  std::invoke_result_t<Work> Naming(const Work& work) const {
    try {
      return work();
    } catch (const FieldError& error) {
      Fail("{}: {}", source_, error.what());
    }
  }

  InputLayer& InputOf(const NeuralNet& net) const {
    const auto inputs = std::ranges::count(net.layers(), LayerRole::kData, &Layer::role);
    auto* const first = dynamic_cast<InputLayer*>(net.layers().front());
    if (inputs != 1 || first == nullptr) {
      Fail("{}: its output depends on {} inputs, and prediction takes one", source_, inputs);
    }
    return *first;
  }

  void LoadWeights(io::TensorFile file, const NeuralNet& net) const {
    const NamedTensors values = ValuesOf(*net.options().params);
    // A layer whose parameter belongs to a training-only layer may read it in another shape.
    for (const auto& [name, value] : values) {
      const auto stored = file.tensors.find(name);
      if (stored != file.tensors.end() && stored->second.bytes.size() == value.bytes()) {
        stored->second.shape.assign(value.shape().begin(), value.shape().end());
      }
    }
    const LoadSummary summary = LoadTensors(file, source_, values);
    Require(summary.missing.empty(), "{}: it has no values for {}", source_,
            ListSome(summary.missing));
  }

  const std::string source_;
  const ModelInfo info_;
  const Job job_;
  io::TensorFile other_weights_;
  std::shared_ptr<NeuralNet> full_;

  std::mutex mutex_;  // Guards running either net, and partial_ itself.
  std::unique_ptr<NeuralNet> partial_;
};

Model::Model(std::unique_ptr<State> state) : state_(std::move(state)) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

Model Model::Load(const std::filesystem::path& path, const ModelOptions& options) {
  for (const std::string& assignment : options.overrides) {
    const auto sets = [&](const char* field) { return assignment.starts_with(field); };
    Require(sets("layer.") || sets("neuralnet.") || sets("optimize") || sets("precision") ||
                sets("deterministic"),
            "--set {}: only layers, `precision`, `deterministic` and `optimize` can be changed in "
            "a trained model",
            assignment);
  }
  const io::Path file = ModelPathIn(path);
  return Model(std::make_unique<State>(io::ReadTensors(file), file.string(), options));
}

Shape Model::input_shape() const { return state_->input().shape().Sample(); }
int64_t Model::output_size() const {
  return state_->output().shape().elements() / state_->batch_size();
}
bool Model::classifies() const { return state_->output().ToProto().type() == kSoftmax; }

std::vector<float> Model::Predict(std::span<const float> samples) const {
  const size_t size = input_shape().elements();
  Require(samples.size() % size == 0, "{} values are not a whole number of samples {}",
          samples.size(), input_shape());
  std::vector<float> results;
  while (!samples.empty()) {
    const size_t count = std::min<size_t>(samples.size(), state_->batch_size() * size);
    const std::vector<float> batch = state_->Predict(samples.first(count));
    results.insert(results.end(), batch.begin(), batch.end());
    samples = samples.subspan(count);
  }
  return results;
}

void Model::PredictFile(const std::filesystem::path& data,
                        const std::function<void(std::span<const float>)>& on_row) const {
  LayerProto input = state_->input().ToProto();
  Redirect(input, data, {});
  input.mutable_store_conf()->set_has_label(false);
  const std::shared_ptr<const data::Dataset> dataset = DataCatalog().Open(input);
  const data::Dataset::Info& info = dataset->info();
  Require(info.shape.elements() == input_shape().elements(),
          "{}: its samples are {}, but the model takes {}", info.source, info.shape, input_shape());
  SampleShape(input, dataset.get());  // Throws if the axes are in another order.
  const size_t width = output_size();
  for (int64_t first = 0; first < info.size; first += state_->batch_size()) {
    std::vector<float> samples;
    for (int64_t row = first; row < std::min(info.size, first + state_->batch_size()); ++row) {
      const std::vector<float> sample = data::ReadFloats(*dataset, row);
      samples.insert(samples.end(), sample.begin(), sample.end());
    }
    const std::vector<float> results = Predict(samples);
    for (size_t at = 0; at < results.size(); at += width)
      on_row(std::span(results).subspan(at, width));
  }
}

Report Model::Test(const std::filesystem::path& data, const std::filesystem::path& labels) const {
  return state_->Test(data, labels);
}

}  // namespace singa
