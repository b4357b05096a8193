#include "singa/net/neural_net.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "core/check.h"
#include "core/text.h"
#include "data/catalog.h"
#include "net/input_layer.h"
#include "net/param_store.h"
#include "net/partition/plan.h"
#include "net/passes/passes.h"
#include "net/tied_params.h"
#include "net/user_passes.h"
#include "ops/elementwise.h"
#include "ops/temporaries.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

void RequireRunnable(const NetContext& context) {
  Require(!context.options.shapes_only, "a net that was built with shapes_only cannot run");
}

/// Runs one pass of a layer.
template <typename Pass>
void Blaming(const Layer& layer, const Pass& pass) {
  RequireRunnable(*layer.node().context);
  try {
    pass();
  } catch (const QueueError& error) {
    Fail<Error>("layer \"{}\": {}", layer.name(), error.what());
  }
}

/// Zeroes what a layer's backward pass will read or add to, and nobody has written.
void ClearUnwrittenGradients(const Node& node) {
  for (const Value& output : node.outputs) {
    if (!output.has_grad && output.grad.defined()) ops::Fill(output.grad, 0);
  }
  const bool only_adds = !node.memory.obeys_sinks;
  for (size_t i = 0; only_adds && i < node.edges.size(); ++i) {
    if (node.edges[i].write == Write::kOverwrite) ops::Fill(node.input(i).grad, 0);
  }
  if (node.context->accumulating) return;
  for (const ParamUse& use : node.param_uses) {
    if (use.write == Write::kOverwrite && (only_adds || IsTiedWithin(node.params, *use.param))) {
      ops::Fill(use.param->grad(), 0);
    }
  }
}

}  // namespace

bool HasUserLayers(const NeuralNet& net) {
  return std::ranges::any_of(WholeLayersOf(net),
                             [](const Layer* layer) { return layer->node().user != nullptr; });
}

const PartitionPlan* PlanOf(const NeuralNet& net) {
  return net.layers().front()->node().context->plan.get();
}

std::span<Layer* const> WholeLayersOf(const NeuralNet& net) {
  return PlanOf(net) != nullptr ? PlanOf(net)->outline().net().layers() : net.layers();
}

struct NeuralNet::State {
  NetProto proto;
  NetContext context;
  Graph graph;
  std::vector<Layer*> layers;
  std::vector<InputLayer*> inputs;
  size_t arena_bytes = 0;

  std::vector<MetricInfo> metrics;
  Tensor tallies;
  std::vector<Tally> host_tallies;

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
    context.accumulating = position.micro_batch > 0;
  }

  void IndexLayers() {
    for (const auto& layer : graph) {
      layers.push_back(layer.get());
      if (auto* input = dynamic_cast<InputLayer*>(layer.get())) inputs.push_back(input);
    }
    // Every worker has a tally for each metric of the whole net, and sets those of its own layers.
    std::map<const Layer*, int64_t> first_metrics;
    for (const Layer* layer : context.plan ? context.plan->outline().net().layers() : layers) {
      first_metrics[layer] = std::ssize(metrics);
      for (const MetricSlot& slot : layer->node().metrics) metrics.push_back({layer, slot.name});
    }
    host_tallies.resize(metrics.size());
    tallies = Full({2 * std::ssize(metrics)}, 0, context.options.device);
    for (const Layer* layer : layers) {
      int64_t next = 2 * first_metrics[&WholeOf(*layer)];
      for (MetricSlot& slot : layer->node().metrics) {
        slot.tally = tallies.Slice(0, next, next + 2);
        next += 2;
      }
    }
  }
};

NeuralNet::NeuralNet(const NetProto& proto, NetOptions options)
    : state_(std::make_unique<State>()) {
  Require(options.batch_size >= 0 && options.micro_batches >= 1,
          "a net cannot have {} micro-batches of {} samples", options.micro_batches,
          options.batch_size);
  const BatchShare& share = options.share;
  Require(share.worker >= 0 && share.worker < share.workers && share.group >= 0 &&
              share.group < share.groups,
          "there is no worker {} of {} in group {} of {}", share.worker, share.workers, share.group,
          share.groups);
  if (!options.device) options.device = Device::Open();
  if (!options.params) options.params = std::make_shared<ParamStore>();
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
  const NetOptions& chosen = state.context.options;

  NameLayers(state.proto);
  Blueprint blueprint = ExpandBlocks(state.proto, chosen.phase);
  if (chosen.phase != NetPhase::kTrain && !IsOnlyEvaluated(state.proto)) {
    InheritParamBlocks(ExpandBlocks(state.proto, NetPhase::kTrain), blueprint);
  }
  PairRbms(blueprint);
  Unroll(blueprint, state.proto.unroll_len());
  SortLayers(blueprint);
  DealSlices(blueprint);
  if (chosen.params->folded()) state.context.folds = FoldBatchNorms(blueprint);
  if (chosen.phase == NetPhase::kPredict) PruneForPrediction(blueprint);
  if (chosen.device->precision() == Precision::kBF16) MarkResults(blueprint);
  if (plan != nullptr) Partition(blueprint, *plan, chosen.share.worker);

  state.graph = Instantiate(blueprint, state.context);
  plan != nullptr ? BindShares(state.graph, *plan, chosen) : BindParams(state.graph, chosen);
  if (chosen.fuse) Fuse(state.graph);
  if (chosen.phase == NetPhase::kTrain) PlanGradients(state.graph);
  state.IndexLayers();
  if (chosen.shapes_only) return;
  for (const auto& layer : state.graph) {
    Node& node = layer->node();
    const auto prepare = [&] { node.memory = layer->Prepare(); };
    WithinLayer(node.origin, layer->name(),
                [&] { node.user ? node.user->Outside(prepare) : prepare(); });
  }
  if (chosen.share_memory) PlanRecomputation(state.graph);
  state.arena_bytes = PlanMemory(state.graph, chosen);
}

NeuralNet::~NeuralNet() = default;

std::unique_ptr<NeuralNet> NeuralNet::WithBatchSize(int64_t batch_size) const {
  NetOptions resized = options();
  resized.batch_size = batch_size;
  return std::make_unique<NeuralNet>(state_->proto, std::move(resized));
}

const NetOptions& NeuralNet::options() const { return state_->context.options; }
std::span<Layer* const> NeuralNet::layers() const { return state_->layers; }
std::span<Param* const> NeuralNet::params() const { return options().params->params(); }
size_t NeuralNet::arena_bytes() const { return state_->arena_bytes; }
size_t NeuralNet::temporary_bytes() const { return state_->context.temporaries->bytes(); }
std::span<const MetricInfo> NeuralNet::metrics() const { return state_->metrics; }
const Tensor& NeuralNet::tallies() const { return state_->tallies; }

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

int64_t NeuralNet::batch_size() const {
  return state_->inputs.empty() ? 0 : state_->inputs.front()->batch_size();
}

int64_t NeuralNet::num_samples() const {
  const data::Dataset* data = state_->inputs.empty() ? nullptr : state_->inputs.front()->dataset();
  return data == nullptr ? 0 : data->info().size;
}

void NeuralNet::LoadBatch(const BatchPosition& position) {
  RequireRunnable(state_->context);
  Require(position.first_sample >= 0 && position.micro_batch >= 0 &&
              position.micro_batch < options().micro_batches,
          "there is no micro-batch {} at sample {}", position.micro_batch, position.first_sample);
  for (InputLayer* input : state_->inputs) input->Load(position);
  state_->MoveTo(position, batch_size());
}

void NeuralNet::Feed(int64_t step, std::span<const float> samples, std::span<const float> labels,
                     std::string_view input) {
  RequireRunnable(state_->context);
  auto* const fed = dynamic_cast<InputLayer*>(input.empty() ? layers().front() : &layer(input));
  Require(fed != nullptr, "only an input layer can be fed");
  fed->Feed(samples, labels);
  state_->MoveTo({.step = step}, batch_size());
}

void NeuralNet::Forward(bool training) {
  for (Layer* each : state_->layers) ForwardLayer(*each, training);
}

void NeuralNet::Backward() {
  Require(options().phase == NetPhase::kTrain, "only a training net has a backward pass");
  for (Layer* each : std::views::reverse(state_->layers)) BackwardLayer(*each);
}

void NeuralNet::ForwardLayer(Layer& layer, bool training) {
  UserPasses* const user = layer.node().user.get();
  layer.node().training = training;
  layer.node().repeating = false;
  Blaming(layer, [&] {
    user != nullptr ? user->Forward(training) : layer.ComputeFeature(training, layer.srclayers());
  });
}

std::span<Param* const> NeuralNet::BackwardLayer(Layer& layer) {
  const Node& node = layer.node();
  if (!node.runs_backward) return {};
  for (Layer* dropped : node.recomputes) {
    dropped->node().repeating = true;
    Blaming(*dropped,
            [&] { dropped->ComputeFeature(dropped->node().training, dropped->srclayers()); });
  }
  Blaming(layer, [&] {
    ClearUnwrittenGradients(node);
    node.user ? node.user->Backward() : layer.ComputeGradient(layer.srclayers());
  });
  return node.finishes;
}

std::span<const Tally> NeuralNet::ReadTallies() {
  state_->tallies.Download(std::as_writable_bytes(std::span(state_->host_tallies)));
  return state_->host_tallies;
}

const Layer* NeuralNet::FindNonFinite(bool training) {
  const Layer* first = nullptr;
  for (Layer* each : state_->layers) {
    ForwardLayer(*each, training);  // To the end, as other workers may wait in a later layer.
    const Node& node = each->node();
    const bool finite =
        (node.part.only_labels || std::ranges::all_of(node.outputs, IsFinite, &Value::data)) &&
        std::ranges::all_of(node.metrics, IsFinite, &MetricSlot::tally) &&
        std::ranges::all_of(node.params, IsFinite, &Param::data);
    if (!finite && first == nullptr) first = each;
  }
  return first;
}

}  // namespace singa
