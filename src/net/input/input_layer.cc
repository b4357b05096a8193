#include "net/input/input_layer.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "core/check.h"
#include "core/random.h"
#include "core/text.h"
#include "data/catalog.h"
#include "data/fields.h"
#include "data/format.h"
#include "data/open_input.h"
#include "data/user_data.h"
#include "net/input/value_range.h"
#include "net/layer_tracer.h"
#include "net/partition/partitioning.h"
#include "net/passes/passes.h"
#include "net/user/user_types.h"
#include "ops/callbacks.h"
#include "ops/kernels/elementwise.h"
#include "ops/sequence/decode_state.h"

namespace singa {
namespace {

/// Whether a net reads or is fed samples. If not, their shape may be a damaged model's, and huge.
bool HasSamples(const NetSetup& options) {
  return !options.shapes_only || options.phase != NetPhase::kPredict;
}

/// The mean or the deviation of each element of a sample. `name` is "mean" or "std". For a net
/// without samples, it checks the fields, and does not repeat their values.
std::vector<float> PerElement(std::string_view name, const std::string& file,
                              const google::protobuf::RepeatedField<float>& written, float neutral,
                              const Shape& sample, const NetSetup& options) {
  const int64_t size = sample.elements();
  if (!file.empty()) {
    return WithinField(fmt::format("store_conf.{}_file", name), "", [&] {
      std::vector<float> values = options.data->Statistic(file);
      Require(std::ssize(values) == size, "{} has {} values, but a sample {} has {}", file,
              values.size(), sample, size);
      return values;
    });
  }
  RequireField(written.size() <= 1 || written.size() == sample[0],
               fmt::format("store_conf.{}_value", name),
               "there are {} values of {}_value; give one, or one per channel of {}",
               written.size(), name, sample);
  if (!HasSamples(options)) return {written.begin(), written.end()};
  std::vector<float> values(size, neutral);
  for (int64_t i = 0; i < size && !written.empty(); ++i) {
    values[i] = written[static_cast<int>(i / (size / written.size()))];
  }
  return values;
}

std::shared_ptr<const data::Dataset> OpenData(const LayerProto& input, const NetSetup& options) {
  DataCatalog& catalog = *options.data;
  if (input.has_user_type() && catalog.Find(input) == nullptr) {
    catalog.Provide(input,
                    data::OpenSource(Create<DataSource>(input.user_type(), input.user_conf()),
                                     "the data source " + input.user_type()));
  }
  using Purpose = DataCatalog::Purpose;
  const bool held_out = options.phase == NetPhase::kValidation && InPhase(input, kTrain);
  const Purpose purpose = held_out ? Purpose::kValidation : Purpose::kWhole;
  return catalog.Open(input, options.phase == NetPhase::kTrain ? Purpose::kTraining : purpose,
                      options.seed);
}

int64_t CountTokens(const LayerProto& input, const DataCatalog& catalog) {
  if (data::IsRandom(input) && input.random_conf().values() == RandomInputProto::kTokens) {
    return input.random_conf().num_classes();
  }
  const auto vocabulary = data::IsText(input) ? catalog.VocabularyOf(input) : nullptr;
  return vocabulary ? vocabulary->size() : 0;
}

}  // namespace

std::optional<std::pair<float, float>> RangeOfTrainingSamples(const Layer& layer) {
  constexpr int64_t kLookedAt = 256;
  const auto* const input = dynamic_cast<const InputLayer*>(&layer);
  const NetSetup& options = layer.state().context->options;
  if (input == nullptr || options.phase != NetPhase::kTrain) return std::nullopt;
  const data::Dataset& dataset = *input->dataset();
  const data::Dataset::Info& info = dataset.info();
  if (info.generated || info.only_fields || data::IsRandom(layer.ToProto())) return std::nullopt;
  const StoreProto fit = options.data->Fitted(layer.ToProto()).store_conf();
  const Shape shape = layer.shape().Sample();
  const auto mean = PerElement("mean", fit.mean_file(), fit.mean_value(), 0, shape, options);
  const auto scale = PerElement("std", fit.std_file(), fit.std_value(), 1, shape, options);
  std::pair<float, float> range = {INFINITY, -INFINITY};
  for (int64_t index = 0; index < info.size; index += 1 + info.size / kLookedAt) {
    const std::vector<float> sample = data::ReadFloats(dataset, index);
    for (size_t i = 0; i < sample.size(); ++i) {
      const float value = (sample[i] - mean[i]) / scale[i];
      range = {std::min(range.first, value), std::max(range.second, value)};
    }
  }
  return range;
}

void InputLayer::Define(Graph& graph) {
  const Shape samples = Open();
  const auto add_output = [&](size_t output, const Shape& shape) {
    graph.AddOutput(
        ops::Produce(shape, [this, output](const Tensor& y) { WriteOutput(output, y); }));
  };
  add_output(0, samples);
  has_labels_ = dataset_ && ToProto().store_conf().has_label() && dataset_->info().labelled();
  if (has_labels_) add_output(kLabels, dataset_->info().labels.shape.Batch(samples[0]));
  AddFields(graph);
  if (!state().context->options.shapes_only) AllocateBatch();
}

void InputLayer::AddFields(Graph& graph) {
  const NetSetup& options = state().context->options;
  const StoreProto fit = options.data->Fitted(ToProto()).store_conf();
  std::vector<FieldSpec> specs;
  if (dataset_) {
    specs = dataset_->info().fields;
  } else {
    std::ranges::transform(fit.field(), std::back_inserter(specs), data::SpecOf);
    data::RequireFieldSpecs(specs, "store_conf");
  }
  for (FieldSpec& spec : specs) {
    const auto fitted = std::ranges::find(fit.field(), spec.name, &FieldProto::name);
    const bool known = fitted != fit.field().end() && !fitted->shape().empty();
    const auto asked = options.lengths.find(name() + ":" + spec.name);
    const bool unpadded = fitted != fit.field().end() && fitted->unpadded() && spec.varies;
    if (asked != options.lengths.end())
      spec.shape[0] = unpadded ? asked->second : std::max(spec.shape[0], asked->second);
    InputField& field =
        fields_.emplace_back(*this, spec, fields_.size(), known ? fitted->shape(0) : INT64_MAX);
    field.demands().unpadded = unpadded;
    field.Define(graph, shape()[0]);
  }
}

const InputField* InputLayer::FieldAt(size_t output) const {
  const auto found = std::ranges::find(fields_, output, &InputField::output);
  return found != fields_.end() ? &*found : nullptr;
}

InputField* InputLayer::FieldAt(size_t output) {
  const InputField* const field = std::as_const(*this).FieldAt(output);
  return field != nullptr ? &fields_[field->number()] : nullptr;
}

size_t InputLayer::FindOutput(std::string_view wanted) const {
  std::vector<std::string> names;
  for (const InputField& field : fields_) {
    if (wanted == names.emplace_back(field.spec().name)) return field.output();
    if (!field.spec().varies) continue;
    if (wanted == names.emplace_back(field.spec().name + std::string(data::kLengthSuffix)))
      return field.lengths_output();
  }
  if (!wanted.empty())
    Fail("the input \"{}\" has no field \"{}\"; {}", name(), wanted,
         names.empty() ? "it has none" : Suggest(wanted, names));
  const bool only_fields = data::HasOnlyFields(ToProto());
  if (only_fields && fields_.size() == 1) return fields_.front().output();
  Require(!only_fields && !(dataset_ && dataset_->info().only_fields),
          "the input \"{}\" has only the fields {}; name one, as in srclayers: \"{}\"", name(),
          ListSome(names), fields_.empty() ? "" : fields_.front().name());
  return 0;
}

Shape InputLayer::Open() {
  const LayerProto& proto = ToProto();
  const NetSetup& options = state().context->options;
  const StoreProto& store = proto.store_conf();
  RequireField(store.batchsize_size() == 1, "store_conf.batchsize",
               "store_conf needs one batchsize, and has {}", store.batchsize_size());
  batch_size_ = options.batch_size > 0 ? options.batch_size : store.batchsize(0);
  const BatchShare share = state().share();
  RequireField(batch_size_ >= share.workers, "store_conf.batchsize",
               "{} workers cannot share a batch of {}; raise batchsize, which is that of the whole "
               "group, or use fewer workers",
               share.workers, batch_size_);
  const int64_t first_row = share.FirstRow(batch_size_, share.worker);
  const int64_t rows = share.FirstRow(batch_size_, share.worker + 1) - first_row;
  if (options.phase != NetPhase::kPredict) dataset_ = OpenData(proto, options);
  vocabulary_size_ = CountTokens(proto, *options.data);
  const Shape sample = options.decode_state ? Shape{options.decode_state->length}
                                            : SampleShape(proto, dataset_.get());

  const StoreProto fit = options.data->Fitted(proto).store_conf();
  const std::vector<float> mean =
      PerElement("mean", fit.mean_file(), fit.mean_value(), 0, sample, options);
  const std::vector<float> deviation =
      PerElement("std", fit.std_file(), fit.std_value(), 1, sample, options);
  const auto zero = std::ranges::find(deviation, 0.0F);
  RequireField(zero == deviation.end(), "store_conf.std_file",
               "value {} of {} is 0, and samples cannot be divided by it; use 1 for a constant",
               zero - deviation.begin() + 1, store.std_file());
  if (HasSamples(options)) {
    mean_ = Tensor::FromValues(sample, mean, device());
    deviation_ = Tensor::FromValues(sample, deviation, device());
  }

  loading_ = {.batch_size = batch_size_ * options.micro_batches,
              .prefetch = store.prefetching(),
              .turns = share.groups,
              .rows = {{first_row, state().part.only_labels ? 0 : rows, batch_size_}},
              .threads = data::ThreadsOf(store)};
  if (!store.has_threads() && !device()->asynchronous()) {
    loading_.idle_threads = std::min(loading_.threads, device()->threads());
    loading_.threads = std::clamp(std::min(loading_.threads / 2, device()->threads()), 1, 8);
  }
  if (options.phase == NetPhase::kTrain && store.shuffle() && !proto.text_conf().contiguous()) {
    // The keys leave the layer's name out, so that several inputs stay row for row.
    loading_.shuffle_key = RandomKey(options.seed, "shuffle");
    skip_ = static_cast<int64_t>(RandomUniform(RandomKey(options.seed, "skip"), 0) *
                                 (store.random_skip() + 1.0));
  }
  return sample.Batch(rows);
}

void InputLayer::AllocateBatch() {
  if (!state().part.only_labels)
    raw_ = Tensor::Empty(shape(), device(), dataset_ ? dataset_->info().dtype : DType::kFloat32);
  if (!dataset_ && !fields_.empty()) ops::Fill(raw_, 0);  // It may never be fed.
  if (has_labels()) {
    step_labels_ = Tensor::Empty(shape(kLabels).Sample().Batch(loading_.batch_size), device());
    labels_ = whole_step() ? step_labels_ : Tensor::Empty(shape(kLabels), device());
  }
  if (!dataset_) return;
  const NetContext& context = *state().context;
  const bool together = context.plan && context.plan == context.options.partitioning->training;
  std::shared_ptr<data::Loader>& loader =
      together ? context.options.partitioning->loaders[fmt::format("{} {}", shape()[0], name())]
               : loader_;
  if (!loader) loader = std::make_shared<data::Loader>(dataset_, loading_);
  loader_ = loader;
}

void InputLayer::Load(const BatchPosition& position) {
  if (!loader_) Fail("a net that predicts has no data to load");
  if (position.first_sample == 0) feeding_back_ = false;  // An evaluation starts from its data.

  if (step_ == nullptr || position.first_sample != resident_.first_sample) {
    step_ = nullptr;  // In case reading throws.
    step_ = &loader_->Get(position.first_sample + skip_);
    if (has_labels()) step_labels_.Upload(std::as_bytes(std::span(step_->labels)));
    for (const InputField& field : fields_) field.LoadStep(step_->fields[field.number()]);
  } else if (position.micro_batch == resident_.micro_batch) {
    return;
  }
  resident_ = position;
  const int64_t row = FirstRowInStep();
  const size_t bytes = step_->samples.empty() ? 0 : raw_.bytes();
  if (packed_ && SharesBuckets()) ShareBucket();
  LoadRows(*step_, std::span(step_->samples).subspan(position.micro_batch * bytes, bytes), row);
  if (!has_labels() || whole_step()) return;
  labels_.Upload(std::as_bytes(
      std::span(step_->labels).subspan(row * shape(kLabels).Sample().elements(), labels_.size())));
}

int64_t InputLayer::FirstRowInStep() const {
  const BatchShare share = state().share();
  return resident_.micro_batch * batch_size_ + share.FirstRow(batch_size_, share.worker);
}

bool InputLayer::SharesBuckets() const {
  return device()->asynchronous() && state().share().workers > 1 &&
         state().context->options.phase == NetPhase::kTrain;
}

void InputLayer::ShareBucket() {
  const BatchShare share = state().share();
  const int64_t width = fields_.empty() ? shape()[1] : 1;
  const std::span<const float> all =
      fields_.empty() ? step_->labels : step_->fields.front().lengths;
  for (int worker = 0; worker < share.workers; ++worker) {
    const int64_t first = share.FirstRow(batch_size_, worker);
    const std::span<const float> own =
        all.subspan((resident_.micro_batch * batch_size_ + first) * width,
                    (share.FirstRow(batch_size_, worker + 1) - first) * width);
    fields_.empty() ? packed_->CoverLabels(own) : packed_->CoverLengths(own);
  }
}

void InputLayer::LoadRows(const data::Loader::Batch& step, std::span<const std::byte> samples,
                          int64_t row) {
  if (packed_ && fields_.empty()) {
    packed_->PackRows(
        {reinterpret_cast<const float*>(samples.data()), raw_.bytes() / sizeof(float)},
        std::span(step.labels).subspan(row * shape()[1], raw_.size()));
    return;
  }
  if (!samples.empty()) raw_.Upload(samples);
  if (packed_)
    packed_->PackLengths(std::span(step.fields.front().lengths).subspan(row, shape()[0]));
  for (const InputField& field : fields_) field.LoadRows(step.fields[field.number()], row);
}

std::span<const int64_t> InputLayer::resident_indices() const {
  return std::span(step_->indices).subspan(FirstRowInStep(), shape()[0]);
}

void InputLayer::LoadStored(int64_t first) {
  const data::Loader::Batch& batch = stored_loader_->Get(first);
  LoadRows(batch, batch.samples, 0);
}

void InputLayer::SkipSamples() {
  // The step waits for these, so all of the device's threads are free to read them.
  const int threads = std::max(loading_.threads, device()->threads());
  stored_loader_ = std::make_shared<data::Loader>(
      dataset_,
      data::Loader::Options{
          .batch_size = shape()[0], .shuffle_key = {}, .prefetch = false, .threads = threads});
  if (loading_.rows) loading_.rows->count = 0;
  loader_ = std::make_shared<data::Loader>(dataset_, loading_);
  DropBatch();
}

bool InputLayer::WantsPacking() const {
  const NetSetup& options = state().context->options;
  if (data::TokenizesTable(ToProto())) return true;
  const DecodeState* const text = options.decode_state.get();
  return options.keep.empty() &&
         (text != nullptr ? text->scores.has_value() : has_labels() && dataset_->info().rows);
}

graph::PackedInputs InputLayer::OutputsToPack() const {
  if (fields_.empty()) return {{&state().output(0)}};
  graph::PackedInputs outputs;
  for (const InputField& field : fields_) {
    if (!field.spec().varies) continue;
    outputs.tokens.push_back(&state().output(field.output()));
    outputs.lengths.push_back(&state().output(field.lengths_output()));
  }
  return outputs;
}

void InputLayer::Pack(const graph::OpGraph& graph) {
  const graph::PackedInputs outputs = OutputsToPack();
  const Shape& padded = outputs.tokens.front()->shape;
  PackedBatch::Options options{padded[1], padded.elements()};
  if (const DecodeState* text = state().context->options.decode_state.get()) {
    options.length = text->trained_length;
    options.generates = true;
    fed_ = true;
  } else if (dataset_) {
    const data::Dataset::Info& info = dataset_->info();
    options.shares_prefix = info.rows && !SharesBuckets() && !graph::DrawsForTokens(graph, outputs);
    if (const auto& lengths = info.rows ? info.rows : info.field_lengths)
      options.capacity = lengths->MostTokensIn(shape()[0], info.size, options.shares_prefix);
  }
  packed_ = std::make_unique<PackedBatch>(graph, outputs, options, device());
  for (InputField& field : fields_) {
    if (field.spec().varies) field.Pack(packed_->packing());
  }
}

void InputLayer::DropBatch() {
  step_ = nullptr;
  fed_ = false;
}

void InputLayer::FeedOutput(size_t output, std::span<const std::byte> values,
                            std::span<const float> lengths) {
  const InputField* const field = FieldAt(output);
  if (field != nullptr && field->spec().varies && packed_) packed_->PackLengths(lengths);
  field != nullptr ? field->Feed(values, lengths) : raw_.Upload(values);
  fed_ = true;
}

void InputLayer::Feed(std::span<const float> samples, std::span<const float> labels) {
  Require(fields_.empty(), "layer \"{}\" cannot be fed, as it has fields; use LoadBatch", name());
  const size_t wanted = has_labels() ? labels_.size() : 0;
  Require(std::ssize(samples) == raw_.size() && labels.size() == wanted,
          "layer \"{}\" takes {} values for its batch {} and {} for labels, not {} and {}", name(),
          raw_.size(), shape(), wanted, samples.size(), labels.size());
  Require(whole_step() && raw_.dtype() == DType::kFloat32,
          "layer \"{}\" cannot be fed: it reads bytes, or its net has only a part of each step",
          name());
  for (const auto& [classes, ignored] : class_rules_)
    RequireClassesIn(labels, nullptr, classes, ignored);
  raw_.Assign(samples);
  if (has_labels()) labels_.Assign(labels);
  step_ = nullptr;
  fed_ = true;
  feeding_back_ = false;
}

void InputLayer::FeedBack(const Tensor& values) {
  if (!fed_back_.defined()) fed_back_ = Tensor::Empty(shape(), device());
  ops::Copy(values, {fed_back_});
  feeding_back_ = true;
}

void InputLayer::WriteOutput(size_t output, const Tensor& y) const {
  Require(step_ != nullptr || fed_, "it has no batch; call LoadBatch or Feed first");
  if (output == kLabels) {
    ops::Copy(labels_, {y});
  } else if (packed_ && fields_.empty()) {
    ops::Copy(packed_->tokens(), {y});
  } else if (feeding_back_) {
    ops::Copy(fed_back_, {y});
  } else {
    ops::Standardize(raw_, mean_, deviation_, y);
  }
}

Tensor InputLayer::StepLabelsFor(const Layer& reader, size_t output) {
  if (InputField* field = FieldAt(output)) return field->StepValuesFor(reader, loading_.batch_size);
  return LayerTracer::Of(reader, "StepLabelsFor")
      .AddFixed(shape(kLabels).Sample().Batch(loading_.batch_size), step_labels_);
}

int64_t VocabularySizeOf(const Layer& layer) {
  const auto* const input = dynamic_cast<const InputLayer*>(&OriginOf(layer));
  return input != nullptr ? input->vocabulary_size() : 0;
}

InputLayer& LabellerOf(const Layer& loss) {
  auto* const labeller = dynamic_cast<InputLayer*>(loss.srclayers()[1]);
  const size_t output = loss.state().source_outputs[1];
  Require(
      labeller != nullptr && (labeller->IsLabels(output) || labeller->FieldAt(output) != nullptr),
      "its second source must be the labels of an input layer, or one of its fields");
  return *labeller;
}

void InputLayer::RequireInStepWith(const InputLayer& other) const {
  RequireField(batch_size_ == other.batch_size_, "store_conf.batchsize",
               "its batchsize is {}, but that of \"{}\" is {}; the inputs of a net must agree",
               batch_size_, other.name(), other.batch_size_);
  // A worker of a partitioned net may read one input in two ways.
  if (dataset_ == nullptr || name() == other.name()) return;
  const auto holds_out = [](const InputLayer& input) {
    return !data::IsRunningText(input.ToProto()) &&
           input.ToProto().store_conf().validation_fraction() > 0;
  };
  RequireField(!holds_out(*this) && !holds_out(other), "store_conf",
               "with several inputs, a validation_fraction would not keep their rows paired; give "
               "each an input with `include: kVal`");
  RequireField(dataset_->info().size == other.dataset_->info().size, "store_conf.path",
               "it has {} samples, but \"{}\" has {}; the inputs of a net are read row for row",
               dataset_->info().size, other.name(), other.dataset_->info().size);
  RequireField(
      loading_.shuffle_key == other.loading_.shuffle_key && skip_ == other.skip_, "store_conf",
      "its shuffle and random_skip must be those of \"{}\", to keep rows paired", other.name());
}

}  // namespace singa
