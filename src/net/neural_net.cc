#include "singa/net/neural_net.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/check.h"
#include "core/text.h"
#include "data/catalog.h"
#include "net/adapters.h"
#include "net/input/complete_inputs.h"
#include "net/input/frozen_cache.h"
#include "net/input/input_layer.h"
#include "net/layer_passes.h"
#include "net/param_store.h"
#include "net/partition/plan.h"
#include "net/passes/passes.h"
#include "net/tallies.h"
#include "ops/eager/temporaries.h"
#include "ops/kernels/elementwise.h"

namespace singa {
namespace {

/// Has the net keep the layers whose gradients a loop of one's own gives or takes.
void KeepGradientLayers(NetSetup& options) {
  for (const auto* names : {&options.input_gradients, &options.output_gradients}) {
    Require(names->empty() || options.phase == NetPhase::kTrain,
            "only a training net has input_gradients and output_gradients");
    for (const std::string& name : *names) {
      if (std::ranges::count(options.keep, name) == 0) options.keep.push_back(name);
    }
  }
}

}  // namespace

bool HasOpaqueLayers(const NeuralNet& net) {
  return std::ranges::any_of(WholeLayersOf(net),
                             [](const Layer* layer) { return layer->state().opaque != nullptr; });
}

const PartitionPlan* PlanOf(const NeuralNet& net) {
  return net.layers().front()->state().context->plan.get();
}

std::span<Layer* const> WholeLayersOf(const NeuralNet& net) {
  return PlanOf(net) != nullptr ? PlanOf(net)->shapes().net().layers() : net.layers();
}

struct NeuralNet::State {
  NetProto proto;
  NetContext context;
  // The graph's eager ops may lie in the context's temporaries, so it comes after that.
  graph::OpGraph graph;
  OwnedLayers owned;
  std::vector<Layer*> layers;
  std::vector<InputLayer*> inputs;
  std::vector<const Layer*> seeded;  // Those of output_gradients.
  size_t arena_bytes = 0;
  std::unique_ptr<Tallies> tallies;
  std::unique_ptr<FrozenCache> frozen_cache;

  int64_t rows() const { return inputs.empty() ? 0 : inputs.front()->batch_size(); }

  void MoveTo(const BatchPosition& position, int64_t batch_size) {
    const BatchShare& share = context.options.share;
    const int64_t batches_before =
        share.group * context.options.micro_batches + position.micro_batch;
    // An evaluation is one step over all its data.
    const int64_t rows_before = context.options.phase == NetPhase::kTrain
                                    ? batches_before * batch_size
                                    : position.first_sample;
    const std::array<int64_t, 4> clocks = {position.step,
                                           rows_before + share.FirstRow(batch_size, share.worker),
                                           position.step, rows_before};
    context.clocks.Upload(std::as_bytes(std::span(clocks)));
    context.position = position;
  }

  /// `gradients` is empty for zeros.
  void Backward(std::span<const Tensor> gradients, Write write) {
    Require(context.options.phase == NetPhase::kTrain, "only a training net has a backward pass");
    for (size_t i = 0; i < seeded.size(); ++i) {
      const Tensor& seed = seeded[i]->state().output(0).grad;
      if (gradients.empty()) {
        ops::Fill(seed, 0);
      } else if (gradients[i].device() == seed.device()) {
        ops::Copy(gradients[i], {seed});
      } else {
        seed.Assign(gradients[i].ToVector());
      }
    }
    for (Layer* each : std::views::reverse(layers)) BackwardLayer(*each, true, write);
  }

  void IndexLayers() {
    for (const auto& layer : owned) {
      layers.push_back(layer.get());
      if (auto* input = dynamic_cast<InputLayer*>(layer.get())) inputs.push_back(input);
    }
    tallies =
        std::make_unique<Tallies>(context.plan ? context.plan->shapes().net().layers() : layers,
                                  layers, context.options.device);
  }
};

NeuralNet::NeuralNet(const NetProto& proto, const NetOptions& options)
    : NeuralNet(proto, NetSetup{options}) {}

NeuralNet::NeuralNet(const NetProto& proto, const NetSetup& given)
    : state_(std::make_unique<State>()) {
  NetSetup options = given;
  Require(options.batch_size >= 0 && options.micro_batches >= 1,
          "a net cannot have {} micro-batches of {} samples", options.micro_batches,
          options.batch_size);
  const BatchShare& share = options.share;
  Require(share.worker >= 0 && share.worker < share.workers && share.group >= 0 &&
              share.group < share.groups,
          "there is no worker {} of {} in group {} of {}", share.worker, share.workers, share.group,
          share.groups);
  KeepGradientLayers(options);
  if (!options.device) options.device = Device::Open();
  if (!options.params) options.params = std::make_shared<ParamStore>(options.shard);
  if (!options.data) options.data = std::make_shared<DataCatalog>();
  State& state = *state_;
  state.proto = proto;
  if (options.partitioning) state.context.plan = PlanPartition(proto, options);
  const PartitionPlan* const plan = state.context.plan.get();
  if (plan == nullptr) options.partitioning = nullptr;
  state.context.clocks = Tensor::Empty({2, 2}, options.device, DType::kInt64);
  state.context.clocks.Upload(std::array<std::byte, 4 * sizeof(int64_t)>{});
  state.context.temporaries = std::make_shared<ops::Temporaries>(options.device);
  state.context.options = std::move(options);
  const NetSetup& chosen = state.context.options;

  NameLayers(state.proto);
  LayerSpecs specs = ExpandBlocks(state.proto, chosen.phase);
  if (!chosen.outputs.empty())
    state.context.options.keep = ResolveLayerNames(state.proto, chosen.phase, chosen.outputs);
  const std::span<const std::string> results = std::span(chosen.keep).first(chosen.outputs.size());
  if (chosen.phase != NetPhase::kTrain && !IsOnlyEvaluated(state.proto)) {
    InheritParamBlocks(ExpandBlocks(state.proto, NetPhase::kTrain), specs);
  }
  if (chosen.lora) FreezeForLora(specs, *chosen.lora);
  RewriteByLayers(specs);
  Unroll(specs, state.proto.unroll_len());
  SortLayers(specs);
  DealSlices(specs);
  if (chosen.params->folded()) state.context.folds = FoldBatchNorms(specs, results);
  for (const Fold& fold : state.context.folds) {
    for (const std::string& name : {fold.weight, fold.bias}) chosen.params->KeepAsFloats(name);
  }
  if (chosen.phase == NetPhase::kPredict) PruneForPrediction(specs, results);
  if (plan != nullptr) Partition(specs, *plan, chosen.share.worker);

  state.owned = Instantiate(specs, state.context, state.graph);
  plan != nullptr ? BindShares(state.owned, *plan, chosen) : BindParams(state.owned, chosen);
  CompleteGraph(state.owned, state.graph, chosen);
  state.IndexLayers();
  for (const std::string& name : chosen.output_gradients) state.seeded.push_back(&layer(name));
  state.arena_bytes = PrepareGraph(state.owned, state.graph, chosen);
}

NeuralNet::~NeuralNet() = default;

std::unique_ptr<NeuralNet> NeuralNet::WithBatchSize(int64_t batch_size) const {
  NetSetup resized = setup();
  resized.batch_size = batch_size;
  return std::make_unique<NeuralNet>(state_->proto, resized);
}

std::unique_ptr<NeuralNet> NeuralNet::ForPhase(NetPhase phase, int64_t batch_size,
                                               std::vector<std::string> keep) const {
  NetProto proto = state_->proto;
  if (phase == NetPhase::kPredict) CompleteInputs(proto, *this);
  NetSetup other = setup();
  other.phase = phase;
  other.batch_size = batch_size;
  other.keep = std::move(keep);
  other.write_outputs = false;
  if (phase != NetPhase::kTrain) {
    other.input_gradients = other.output_gradients = {};
    other.micro_batches = 1;
    other.batches_are_cut = false;
    other.reducer = nullptr;
    // A worker that has all the parameters evaluates whole batches by itself.
    other.share =
        other.partitioning ? BatchShare{other.share.worker, other.share.workers} : BatchShare();
  }
  return std::make_unique<NeuralNet>(proto, other);
}

const NetOptions& NeuralNet::options() const { return state_->context.options; }
const NetSetup& NeuralNet::setup() const { return state_->context.options; }
std::span<Layer* const> NeuralNet::layers() const { return state_->layers; }
std::span<Param* const> NeuralNet::params() const { return setup().params->params(); }
size_t NeuralNet::arena_bytes() const { return state_->arena_bytes; }
size_t NeuralNet::temporary_bytes() const { return state_->context.temporaries->bytes(); }
Tallies& NeuralNet::tallies() const { return *state_->tallies; }

Layer& NeuralNet::layer(std::string_view name) const {
  std::vector<std::string> names;
  for (Layer* candidate : layers()) {
    if (candidate->name() == name) return *candidate;
    Require(std::ranges::count(candidate->fused(), name) == 0,
            "layer \"{}\" is fused into \"{}\"; list it in NetOptions::keep", name,
            candidate->name());
    names.push_back(candidate->name());
  }
  Fail("the net has no layer \"{}\"; {}", name, Suggest(name, names));
}

int64_t NeuralNet::batch_size() const { return state_->rows(); }

int64_t NeuralNet::num_samples() const {
  const data::Dataset* data = state_->inputs.empty() ? nullptr : state_->inputs.front()->dataset();
  return data == nullptr ? 0 : data->info().size;
}

void NeuralNet::LoadBatch(const BatchPosition& position) {
  RequireRunnable(setup());
  Require(position.first_sample >= 0 && position.micro_batch >= 0 &&
              position.micro_batch < options().micro_batches,
          "there is no micro-batch {} at sample {}", position.micro_batch, position.first_sample);
  if (idle_ && idle_->rows() > batch_size()) Resize(idle_->rows());
  if (state_->frozen_cache) {
    state_->frozen_cache->Load(position);
  } else {
    for (InputLayer* input : state_->inputs) input->Load(position);
  }
  state_->MoveTo(position, batch_size());
}

void NeuralNet::CacheFrozenLayers(size_t most_bytes) {
  if (state_->inputs.size() != 1 || state_->context.plan || !setup().omits_results ||
      setup().params->window() != nullptr)
    return;
  state_->frozen_cache =
      FrozenCache::Make(state_->graph, layers(), *state_->inputs.front(), most_bytes);
}

void NeuralNet::Resize(int64_t rows) {
  if (idle_ && idle_->rows() > batch_size()) std::swap(state_, idle_);
  if (rows != batch_size()) {
    if (!idle_ || idle_->rows() != rows) idle_ = std::move(WithBatchSize(rows)->state_);
    std::swap(state_, idle_);
  }
  state_->context.idle = false;
  idle_->context.idle = true;
  for (InputLayer* input : idle_->inputs) input->DropBatch();
}

void NeuralNet::Feed(int64_t step, std::span<const float> samples, std::span<const float> labels,
                     std::string_view input) {
  RequireRunnable(setup());
  const auto find = [&]() -> InputLayer& {
    auto* const fed = dynamic_cast<InputLayer*>(input.empty() ? layers().front() : &layer(input));
    Require(fed != nullptr, "only an input layer can be fed");
    return *fed;
  };
  const int64_t each = find().shape().Sample().elements();
  const int64_t rows = std::ssize(samples) / each;
  const int64_t full = std::max(batch_size(), idle_ ? idle_->rows() : 0);
  if (rows != batch_size() && rows > 0 && rows <= full && rows * each == std::ssize(samples) &&
      find().whole_step())
    Resize(rows);
  find().Feed(samples, labels);
  state_->MoveTo({.step = step}, batch_size());
}

void NeuralNet::Forward(bool training) {
  for (Layer* each : state_->layers) ForwardLayer(*each, training);
}

void NeuralNet::Backward(Write write) { state_->Backward({}, write); }

void NeuralNet::BackwardFrom(const std::vector<Tensor>& gradients, Write write) {
  const std::vector<const Layer*>& seeded = state_->seeded;
  Require(gradients.size() == seeded.size(),
          "it got {} gradients, and NetOptions::output_gradients names {} layers", gradients.size(),
          seeded.size());
  for (size_t i = 0; i < seeded.size(); ++i) {
    Require(gradients[i].defined() && gradients[i].shape() == seeded[i]->shape(),
            "the gradient of layer \"{}\" must be {}, and is {}", seeded[i]->name(),
            seeded[i]->shape(), gradients[i].shape());
  }
  state_->Backward(gradients, write);
}

}  // namespace singa
