#include <algorithm>
#include <charconv>
#include <map>

#include "core/text.h"
#include "data/fields.h"
#include "data/format.h"
#include "net/field_rules.h"
#include "net/input/input_layer.h"
#include "net/input/padding.h"
#include "net/layer_registry.h"
#include "net/layer_tracer.h"
#include "net/partition/plan.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

/// One output of one layer.
struct Port {
  Layer* layer;
  size_t output;
};

void RequireSourceCount(const LayerTraits& traits, size_t count, const std::string& type) {
  RequireField(count > 0 || traits.min_sources == 0, "",
               "it names no source, and there is no layer before it; a net starts with an input");
  RequireField(count >= traits.min_sources && count <= traits.max_sources, "srclayers",
               "{} takes {} {} source{}, and has {}", type,
               count < traits.min_sources ? "at least" : "at most",
               count < traits.min_sources ? traits.min_sources : traits.max_sources,
               count > traits.max_sources && traits.max_sources == 1 ? "" : "s", count);
}

void RequireKeptLayers(const LayerSpecs& specs, const std::vector<std::string>& keep) {
  std::vector<std::string> names;
  names.reserve(specs.size());
  for (const LayerSpec& spec : specs) names.push_back(spec.proto.name());
  for (const std::string& name : keep) {
    if (std::ranges::count(names, name) > 0) continue;
    Fail("the net has no layer \"{}\" to keep; {}", name, Suggest(name, names));
  }
}

LayerKind KindOf(const LayerSpec& spec) { return spec.kind ? *spec.kind : KindOf(spec.proto); }

/// That the layer can do its part, and has declared it.
void RequirePart(const Layer& layer, const LayerSpec& spec) {
  if (layer.partition_dimension() < 0) RequireWholeBatches(layer);
  if (!spec.due_outputs) return;
  const std::vector<Shape>& due = *spec.due_outputs;
  Require(layer.num_outputs() == due.size(),
          "it declares {} outputs after partitioning, and {} before", layer.num_outputs(),
          due.size());
  for (size_t i = 0; i < due.size(); ++i) {
    Require(layer.shape(i) == due[i],
            "its output is {} after partitioning, but this worker's part is {}; size it by its "
            "inputs, or by own_features()",
            layer.shape(i), due[i]);
  }
}

class Builder {
 public:
  Builder(const NetContext& context, graph::OpGraph& graph) : context_(context), graph_(graph) {}

  void Add(const LayerSpec& spec) {
    const std::string& name = spec.proto.name();
    const LayerTraits traits = KindOf(spec).traits;
    std::vector<Port> ports;
    for (const SourceName& source : spec.sources) {
      const bool means_labels =
          ports.size() == 1 && traits.labels == LayerTraits::Labels::kSecondSource;
      ports.push_back(WithinLayer(source.origin, name, [&] { return Find(source, means_labels); }));
    }
    WithinLayer(spec.place.origin, name, [&] { by_name_[spec.key()] = Create(spec, ports); });
  }

  OwnedLayers Finish() && {
    for (const InputLayer* input : inputs_)
      WithinLayer(input->state().place.origin, input->name(),
                  [&] { input->RequireDemandsOnFields(); });
    return std::move(layers_);
  }

 private:
  Layer* Create(const LayerSpec& spec, std::vector<Port> ports) {
    const LayerKind kind = KindOf(spec);
    if (ports.size() == 1 && kind.traits.labels != LayerTraits::Labels::kNone) {
      ports.push_back(FindLabels());
    }
    if (ports.size() == 1 && kind.takes_padding) {
      if (const InputField* padded = FindLengthsFor(*ports[0].layer, ports[0].output))
        ports.push_back({&padded->input(), padded->lengths_output()});
    }
    RequireSourceCount(kind.traits, ports.size(), TypeName(spec.proto));
    std::unique_ptr<Layer> layer = kind.create();
    LayerState& state = layer->state();
    state.proto = spec.proto;
    state.type = TypeName(spec.proto);
    state.traits = kind.traits;
    state.probabilities = kind.probabilities;
    state.place = spec.place;
    state.part = spec.part;
    if (context_.plan) state.part.whole = context_.plan->shapes().Find(spec.proto.name());
    state.context = &context_;
    state.subgraph = &graph_.NewSubgraph();
    for (const Port& port : ports) Connect(port, *layer);
    LayerTracer::Define(
        *layer, graph_,
        std::bind_front(&Builder::AddSubLayer, this, std::ref(*layer), spec.segment));
    TrackPadding(*layer, kind);
    Describe(*layer, spec.segment, *state.subgraph);
    graph_.Append(*state.subgraph);
    if (auto* input = dynamic_cast<InputLayer*>(layer.get())) {
      if (!inputs_.empty()) input->RequireInStepWith(*inputs_.front());
      inputs_.push_back(input);
    }
    RequirePart(*layer, spec);
    return layers_.emplace_back(std::move(layer)).get();
  }

  void Describe(const Layer& layer, const std::string& segment, graph::Subgraph& subgraph) {
    const LayerState& state = layer.state();
    const bool measures = layer.role() == LayerRole::kLoss || layer.role() == LayerRole::kMetric;
    subgraph.neuron = layer.role() == LayerRole::kNeuron;
    subgraph.needs_exact_inputs =
        measures && !state.traits.reads_scores && layer.mixed_dtype() == DType::kFloat32;
    if (!segment.empty())
      subgraph.segment =
          segments_.try_emplace({segment, state.place.time}, segments_.size()).first->second;
  }

  static void Connect(const Port& port, Layer& reader) {
    reader.AddSrcLayer(port.layer, port.output);
    port.layer->AddDstLayer(&reader);
  }

  void AddSubLayer(Layer& parent, const std::string& segment, const std::string& description,
                   const std::vector<size_t>& inputs) {
    constexpr int kMaxDepth = 32;
    const LayerState& state = parent.state();
    LayerSpec spec{.place = state.place, .segment = segment};
    spec.place.sublayer = true;
    spec.part.type = state.part.type;
    ParsePart(description, spec.proto);
    Require(!spec.proto.has_location() && !spec.proto.has_partition_dim(),
            "`{}`: a sub-layer goes where its layer does, so it has no location or partition_dim",
            description);
    Require(!IsBlock(spec.proto) && !IsInput(spec.proto) && spec.proto.srclayers().empty(),
            "`{}`: a sub-layer is no block and no input, and names no sources", description);
    Require(depth_ < kMaxDepth, "its sub-layers are nested more than {} deep", kMaxDepth);
    const std::string own =
        spec.proto.has_name() ? spec.proto.name() : std::to_string(state.sources.size());
    spec.proto.set_name(JoinPath(parent.name(), own));
    if (!state.place.original.empty()) spec.place.original = JoinPath(state.place.original, own);
    Require(!by_name_.contains(spec.proto.name()), "two layers are named \"{}\"",
            spec.proto.name());
    if (state.proto.frozen()) spec.proto.set_frozen(true);
    std::vector<Port> ports;
    ports.reserve(inputs.size());
    for (const size_t i : inputs) ports.push_back({state.sources[i], state.source_outputs[i]});
    ++depth_;
    Layer* const layer = WithinLayer("", spec.proto.name(), [&] { return Create(spec, ports); });
    --depth_;
    by_name_[layer->name()] = layer;
    Connect({layer, 0}, parent);
  }

  Port Find(const SourceName& source, bool means_labels) const {
    Layer* layer = by_name_.at(source.layer);
    const auto* const input = dynamic_cast<InputLayer*>(layer);
    if (source.output == "labels" || (means_labels && source.output.empty())) {
      Require(input != nullptr, "labels come from an input layer, and \"{}\" is a {}",
              layer->name(), layer->type());
      Require(input->has_labels(), "the input \"{}\" has no labels; {}", layer->name(),
              LabelHint(*input));
      return {layer, InputLayer::kLabels};
    }
    if (input != nullptr && (source.output.empty() || !data::FieldNamedBy(source.output).empty()))
      return {layer, input->FindOutput(source.output)};
    size_t output = 0;
    const char* const end = source.output.data() + source.output.size();
    const auto [stop, error] = std::from_chars(source.output.data(), end, output);
    Require(source.output.empty() || (error == std::errc() && stop == end),
            "after \"{}:\" comes the number of an output, or \"labels\"", layer->name());
    Require(output < layer->num_outputs(), "it would read output {} of \"{}\", which has {}",
            output, layer->name(), layer->num_outputs());
    return {layer, output};
  }

  Port FindLabels() const {
    std::vector<std::string> names;
    for (const InputLayer* input : inputs_) {
      if (input->has_labels()) names.push_back(input->name());
    }
    Require(!names.empty(), "it needs labels, and no input has any; {}",
            inputs_.empty() ? "add one" : LabelHint(*inputs_.front()));
    Require(names.size() == 1, "the inputs {} all have labels; name one as its second source",
            ListSome(names));
    return {by_name_.at(names.front()), InputLayer::kLabels};
  }

  static std::string LabelHint(const InputLayer& input) {
    const LayerProto& proto = input.ToProto();
    if (!proto.store_conf().has_label()) return "remove has_label: false";
    const auto hint = data::FindFormat(proto)->label_hint;
    return hint != nullptr ? hint(proto)
                           : fmt::format("the records of {} hold none", proto.store_conf().path());
  }

  const NetContext& context_;
  graph::OpGraph& graph_;
  OwnedLayers layers_;
  std::map<std::string, Layer*> by_name_;
  std::map<std::pair<std::string, std::optional<int64_t>>, size_t> segments_;
  std::vector<const InputLayer*> inputs_;
  int depth_ = 0;  // Of sub-layers.
};

}  // namespace

OwnedLayers Instantiate(const LayerSpecs& specs, const NetContext& context, graph::OpGraph& graph) {
  RequireKeptLayers(specs, context.options.keep);
  Builder builder(context, graph);
  for (const LayerSpec& spec : specs) builder.Add(spec);
  return std::move(builder).Finish();
}

}  // namespace singa
