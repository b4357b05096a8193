#include "predict/model_state.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "config/queries.h"
#include "core/text.h"
#include "net/input/input_layer.h"
#include "net/passes/passes.h"
#include "run/training.h"
#include "weights/inherit_split.h"

namespace singa {
namespace {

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

std::vector<std::string> NamesOf(const std::vector<FieldSpec>& fields) {
  std::vector<std::string> names;
  std::ranges::transform(fields, std::back_inserter(names), &FieldSpec::name);
  return names;
}

Model::State::State(io::TensorFile file, const io::Path& path, std::string source,
                    const ModelOptions& options)
    : model_(std::move(file), path, std::move(source), options), path_(path), options_(options) {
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

int64_t Model::State::ChooseClass(std::span<const float> probabilities) const {
  if (const auto threshold = ports_->outputs.front().threshold; threshold && output_size_ == 2)
    return probabilities.back() >= *threshold ? 1 : 0;
  int64_t best = 0;
  for (int64_t i = 1; i < output_size_; ++i) {
    if (probabilities[i] >= probabilities[best] || std::isnan(probabilities[best])) best = i;
  }
  return best;
}

const FieldSpec& Model::State::plain_input() const {
  if (inputs_.size() != 1 || inputs_.front().integer || inputs_.front().varies) {
    Fail("{}: it takes {}, and not one array of reals; use PredictFields", model_.source,
         ListSome(NamesOf(inputs_)));
  }
  return inputs_.front();
}

std::vector<FieldValues> Model::State::Predict(int64_t rows,
                                               std::span<const Predictors::Column> columns) const {
  std::vector<FieldValues> results = predictors_->Run(rows, columns);
  for (size_t i = 0; i < results.size(); ++i)
    ToUsersUnits(ports_->outputs[i].labeller, outputs_[i].shape.elements(), results[i].reals);
  return results;
}

std::vector<FieldValues> Model::State::Predict(int64_t rows,
                                               std::span<const FieldValues* const> values) const {
  std::vector<Predictors::Column> columns;
  for (const FieldValues* each : values) columns.push_back({BytesIn(*each), each->lengths});
  return Predict(rows, columns);
}

std::vector<float> Model::State::Join(std::vector<FieldValues> results) const {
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

OnPortValues Model::State::Answering(
    const std::function<void(const Prediction&)>& on_result) const {
  return [&](std::span<const FieldValues* const> values, std::span<Prediction> batch) {
    std::vector<FieldValues> results = Predict(ports_->CountRows(values), values);
    const std::vector<int64_t> lengths = results.front().lengths;
    std::vector<float> joined = Join(std::move(results));
    std::span<float> left = joined;
    for (size_t i = 0; i < batch.size(); ++i) {
      batch[i].values =
          left.first(lengths.empty() ? output_size()
                                     : lengths[i] * outputs_.front().shape.Sample().elements());
      if (!batch[i].error.empty()) std::ranges::fill(left.first(batch[i].values.size()), NAN);
      left = left.subspan(batch[i].values.size());
      on_result(batch[i]);
    }
  };
}

bool Model::State::encodes_text() const {
  const auto is_tokens = [&](const InputPort& port) {
    return port.layer == 0 && port.field != nullptr;
  };
  return data::TokenizesTable(model_.shapes->layers().front()->ToProto()) &&
         std::ranges::all_of(ports_->inputs, is_tokens);
}

TextReader Model::State::text_reader() const {
  Require(encodes_text(), "{}: it is no encoder of text", model_.source);
  return {model_.shapes->layers().front()->ToProto(), *vocabulary()->tokenizer(), *ports_,
          row_reader(), reading()};
}

std::vector<float> Model::State::Collect(
    const std::function<void(const OnPortValues&)>& read) const {
  std::vector<float> values;
  read(Answering([&](const Prediction& result) {
    values.insert(values.end(), result.values.begin(), result.values.end());
  }));
  return values;
}

const std::string& Model::State::InputLayerName() const {
  const std::vector<std::string> names = InputLayerNames();
  Require(names.size() == 1,
          "{}: its output depends on {} inputs; name a file for each, as in --input {}=FILE",
          model_.source, names.size(), fmt::join(names, "=FILE --input "));
  return model_.shapes->layers().front()->name();
}

const std::vector<std::string>& Model::State::names() const {
  std::call_once(named_, [this] {
    for (const OutputPort& port : ports_->outputs) {
      for (const std::string& name : NamesOfValues(port))
        names_.push_back(outputs_.size() > 1 ? JoinPath(port.spec.name, name) : name);
    }
  });
  return names_;
}

SampleReader::Options Model::State::reading() const {
  const bool binary =
      std::ranges::any_of(model_.job.proto().neuralnet().layer(), [](const LayerProto& layer) {
        return BuiltinKindOf(layer).probabilities == Probabilities::kSigmoid;
      });
  return {model_.device.threads,   model_.encoding, classifies() ? output_size() : 0, binary,
          model_.device.on_notice, output_size()};
}

Segmenter Model::State::segmenter(const Model& model) const {
  Require(segments(), "{}: it was not trained on masks", model_.source);
  return {input().ToProto(), plain_input().shape,
          [&model](std::span<const float> samples) { return model.Predict(samples); }};
}

void Model::State::WithGenerator(const GenerateOptions& options,
                                 const std::function<void(const Generator&)>& work) const {
  Require(inputs_.size() == 1 && model_.shapes->setup().outputs.empty(),
          "{}: only a model with one input generates, and from its main output", model_.source);
  const Generator generator(model_, options);
  predictors_->InLane([&] { work(generator); });
}

std::optional<Model> Model::State::ValidatedModel() const {
  const std::optional<io::Path> best = BestBesideRefit(path_);
  if (!best || HasOwnData(model_.job.proto().neuralnet(), NetPhase::kTest, true))
    return std::nullopt;
  ModelOptions options = options_;
  options.device.name = model_.shapes->setup().device->name();  // It has been chosen, and said.
  return Load(*best, options);
}

Report Model::State::Test(const InputRedirect& redirect, bool answers) const {
  if (const std::optional<Model> validated = redirect ? std::nullopt : ValidatedModel()) {
    if (const NoticeCallback& say = options_.device.on_notice)
      say("the model was refit on its validation samples, so this measures " +
          validated->state_->source());
    return validated->state_->Test(redirect, answers);
  }
  const ModelTest test(model_, redirect);
  Report report;
  predictors_->Alone([&] { report = answers ? test.MeasureWithAnswers() : test.Measure(); });
  return report;
}

std::vector<std::string> Model::State::InputLayerNames() const {
  std::vector<std::string> names;
  for (const Layer* layer : model_.shapes->layers()) {
    if (layer->role() == LayerRole::kData) names.push_back(layer->name());
  }
  return names;
}

const LayerProto* Model::State::FindTextInput() const {
  if (inputs_.size() != 1) return nullptr;
  const LayerProto& proto = model_.shapes->layers()[ports_->inputs.front().layer]->ToProto();
  return data::IsText(proto) ? &proto : nullptr;
}

std::shared_ptr<const data::Vocabulary> Model::State::vocabulary() const {
  Require(FindTextInput() != nullptr || encodes_text(),
          "{}: it is no model of text, so it has no tokens", model_.source);
  std::call_once(has_vocabulary_, [this] {
    vocabulary_ = model_.shapes->setup().data->VocabularyOf(
        model_.shapes->layers()[ports_->inputs.front().layer]->ToProto());
  });
  Require(vocabulary_ != nullptr, "{}: it has no vocabulary", model_.source);
  return vocabulary_;
}

void Model::State::DescribePorts() {
  Ports found(model_.job.proto().neuralnet(), *model_.shapes);
  // A net may take no longer rows, or no shorter ones.
  for (const double factor : {2.0, 0.5}) {
    NetSetup setup = model_.shapes->setup();
    for (const InputPort& port : found.inputs) {
      if (port.unpadded())
        setup.lengths[port.spec.name] =
            std::llround(factor * static_cast<double>(port.spec.shape[0]));
    }
    if (setup.lengths.empty()) break;
    if (const auto other = IfReadable([&] { return BuildNet(model_.job.proto(), setup); })) {
      found.FindVaryingOutputs(**other);
      break;
    }
  }
  ports_ = std::make_unique<const Ports>(std::move(found));
  const Ports& ports = *ports_;
  for (const InputPort& port : ports.inputs) inputs_.push_back(port.spec);
  for (const OutputPort& port : ports.outputs) {
    Require(std::ranges::count(outputs_, port.spec.name, &FieldSpec::name) == 0,
            "{}: the output \"{}\" is asked for twice", model_.source, port.spec.name);
    outputs_.push_back(port.spec);
    output_size_ += port.spec.shape.elements();
  }
}

}  // namespace singa
