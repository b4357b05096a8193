#include <algorithm>
#include <charconv>
#include <map>

#include "core/strides.h"
#include "core/text.h"
#include "net/field_rules.h"
#include "net/input_layer.h"
#include "net/layer_registry.h"
#include "net/mixed_inputs.h"
#include "net/partition/plan.h"
#include "net/passes/passes.h"
#include "net/user/user_passes.h"
#include "ops/kernels/elementwise.h"

namespace singa {
namespace {

/// One output of one layer.
struct Port {
  Layer* layer;
  size_t output;

  const Shape& shape() const { return layer->shape(output); }
  Layout layout() const { return layer->node().layout; }
  DType dtype() const { return layer->node().dtype; }
  /// False if both layouts put the elements in the same places.
  bool layout_matters() const {
    return !SameStrides(shape(), DenseStrides(shape(), Layout::kRowMajor),
                        DenseStrides(shape(), Layout::kChannelsLast));
  }
};

/// Copies a tensor into the other layout, the other element type, or both.
class ConversionLayer final : public Layer {
 public:
  void Setup(const LayerProto& /*proto*/, Sources /*srclayers*/) override {
    DeclareOutput(input_shape());
  }
  MemoryUse Prepare() override {
    return {.backward_inputs = 0, .backward_outputs = false, .obeys_sinks = true};
  }
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    ops::Copy(input(), {output()});
  }
  void ComputeGradient(Sources /*srclayers*/) override { ops::Copy(output_grad(), input_grad()); }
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
  explicit Builder(const NetContext& context) : context_(context) {}

  void Add(const LayerSpec& spec) {
    const std::string& name = spec.proto.name();
    const LayerTraits traits = KindOf(spec).traits;
    std::vector<Port> ports;
    for (const SourceName& source : spec.sources) {
      const bool means_labels =
          ports.size() == 1 && traits.labels == LayerTraits::Labels::kSecondSource;
      ports.push_back(WithinLayer(source.origin, name, [&] { return Find(source, means_labels); }));
    }
    WithinLayer(spec.origin, name, [&] { by_name_[spec.key()] = Create(spec, ports); });
  }

  Graph Finish() && { return std::move(graph_); }

 private:
  Layer* Create(const LayerSpec& spec, std::vector<Port> ports) {
    const LayerKind kind = KindOf(spec);
    if (ports.size() == 1 && kind.traits.labels != LayerTraits::Labels::kNone) {
      ports.push_back(FindLabels());
    }
    RequireSourceCount(kind.traits, ports.size(), TypeName(spec.proto));
    std::unique_ptr<Layer> layer = kind.create();
    Node& node = layer->node();
    node.proto = spec.proto;
    node.origin = spec.origin;
    node.scopes = spec.scopes;
    node.type = TypeName(spec.proto);
    node.role = kind.traits.role;
    node.replayable = kind.traits.replayable;
    node.time = spec.time;
    node.sublayer = depth_ > 0;
    node.block_partition_dim = spec.block_partition_dim;
    node.segment = spec.segment;
    node.part = spec.part;
    if (context_.plan) node.part.whole = context_.plan->shapes().Find(spec.proto.name());
    if (IsUserLayer(spec.proto)) node.user = std::make_shared<UserPasses>(*layer);
    node.layout = layer->layout().value_or(LayoutOf(ports));
    if (context_.options.device->precision() == Precision::kBF16 && !spec.result) {
      node.dtype = layer->mixed_dtype().value_or(DTypeOf(ports));
    }
    node.kept = std::ranges::count(context_.options.keep, spec.proto.name()) > 0;
    const auto* const mixed = dynamic_cast<const MixedInputs*>(layer.get());
    for (size_t i = 0; i < ports.size(); ++i) {
      const DType dtype = mixed != nullptr ? mixed->InputType(i, ports[i].dtype()) : node.dtype;
      ports[i] = Converted(ports[i], node.layout, dtype);
    }
    Layer* const made = SetUp(std::move(layer), ports);
    RequirePart(*made, spec);
    return made;
  }

  static void Connect(const Port& port, Layer& reader) {
    reader.AddSrcLayer(port.layer, port.output);
    port.layer->AddDstLayer(&reader);
  }

  void AddSubLayer(Layer& parent, const std::string& description,
                   const std::vector<size_t>& inputs) {
    constexpr int kMaxDepth = 32;
    const Node& node = parent.node();
    LayerSpec spec{
        .origin = node.origin, .scopes = node.scopes, .time = node.time, .segment = node.segment};
    spec.part.type = node.part.type;
    ParsePart(description, spec.proto);
    Require(!spec.proto.has_location() && !spec.proto.has_partition_dim(),
            "`{}`: a sub-layer goes where its layer does, so it has no location or partition_dim",
            description);
    Require(!IsBlock(spec.proto) && !IsInput(spec.proto) && spec.proto.srclayers().empty(),
            "`{}`: a sub-layer is no block and no input, and names no sources", description);
    Require(depth_ < kMaxDepth, "its sub-layers are nested more than {} deep", kMaxDepth);
    const std::string own =
        spec.proto.has_name() ? spec.proto.name() : std::to_string(node.sources.size());
    spec.proto.set_name(JoinPath(parent.name(), own));
    Require(!by_name_.contains(spec.proto.name()), "two layers are named \"{}\"",
            spec.proto.name());
    if (node.proto.frozen()) spec.proto.set_frozen(true);
    std::vector<Port> ports;
    ports.reserve(inputs.size());
    for (const size_t i : inputs) ports.push_back({node.sources[i], node.edges[i].output});
    ++depth_;
    Layer* const layer = WithinLayer("", spec.proto.name(), [&] { return Create(spec, ports); });
    --depth_;
    by_name_[layer->name()] = layer;
    Connect(Converted({layer, 0}, node.layout, node.dtype), parent);
  }

  Layer* SetUp(std::unique_ptr<Layer> owned, const std::vector<Port>& ports) {
    Layer* const layer = owned.get();
    Node& node = layer->node();
    node.context = &context_;
    for (const Port& port : ports) Connect(port, *layer);
    node.add_sublayer = std::bind_front(&Builder::AddSubLayer, this, std::ref(*layer));
    // A copy, as each sub-layer adds a source.
    const auto setup = [&, sources = node.sources] {
      node.part.whole != nullptr ? layer->SetupAfterPartition(node.proto, sources)
                                 : layer->Setup(node.proto, sources);
    };
    node.user ? node.user->Outside(setup) : setup();
    node.add_sublayer = nullptr;
    graph_.push_back(std::move(owned));
    if (auto* input = dynamic_cast<InputLayer*>(layer)) {
      if (!inputs_.empty()) input->RequireInStepWith(*inputs_.front());
      inputs_.push_back(input);
    }
    return layer;
  }

  Port Find(const SourceName& source, bool means_labels) const {
    Layer* layer = by_name_.at(source.layer);
    if (source.output == "labels" || (means_labels && source.output.empty())) {
      const auto* input = dynamic_cast<InputLayer*>(layer);
      Require(input != nullptr, "labels come from an input layer, and \"{}\" is a {}",
              layer->name(), layer->type());
      Require(input->has_labels(), "the input \"{}\" has no labels; {}", layer->name(),
              LabelHint(*input));
      return {layer, InputLayer::kLabels};
    }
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

  static Layout LayoutOf(const std::vector<Port>& ports) {
    const auto decisive = std::ranges::find_if(ports, &Port::layout_matters);
    if (decisive != ports.end()) return decisive->layout();
    return ports.empty() ? Layout::kRowMajor : ports.front().layout();
  }

  static DType DTypeOf(const std::vector<Port>& ports) {
    const auto narrow = std::ranges::count(ports, DType::kBFloat16, &Port::dtype);
    return narrow > 0 && narrow == std::ssize(ports) ? DType::kBFloat16 : DType::kFloat32;
  }

  Port Converted(const Port& port, Layout layout, DType dtype) {
    const bool moves = port.layout() != layout && port.layout_matters();
    const bool casts = port.dtype() != dtype;
    if (!moves && !casts) return port;
    std::string name = fmt::format("{}#{}", port.layer->name(), port.output);
    if (casts) name += moves ? "#both" : "#type";
    Layer*& converted = conversions_[{port.layer, name}];
    if (converted == nullptr) {
      auto layer = std::make_unique<ConversionLayer>();
      Node& node = layer->node();
      node.proto.set_name(name);
      node.origin = port.layer->node().origin;
      node.type = kConversionType;
      node.replayable = true;
      node.layout = layout;
      node.dtype = dtype;
      converted = SetUp(std::move(layer), {port});
    }
    return {converted, 0};
  }

  static std::string LabelHint(const InputLayer& input) {
    const LayerProto& proto = input.ToProto();
    if (!proto.store_conf().has_label()) return "remove has_label: false";
    if (proto.type() == kUserInput) return "give its data source some";
    if (proto.type() == kTableInput) return "name its column in table_conf.target";
    if (proto.type() == kImageInput)
      return "put its images in a folder for each class, or list them with labels";
    return fmt::format(
        fmt::runtime(proto.type() == kIdxInput || proto.type() == kArrayInput
                         ? "name those of {} with store_conf.label_path, or with --labels"
                         : "the records of {} hold none"),
        proto.store_conf().path());
  }

  const NetContext& context_;
  Graph graph_;
  std::map<std::string, Layer*> by_name_;
  std::map<std::pair<const Layer*, std::string>, Layer*> conversions_;
  std::vector<const InputLayer*> inputs_;
  int depth_ = 0;  // Of sub-layers.
};

}  // namespace

Graph Instantiate(const LayerSpecs& specs, const NetContext& context) {
  RequireKeptLayers(specs, context.options.keep);
  Builder builder(context);
  for (const LayerSpec& spec : specs) builder.Add(spec);
  return std::move(builder).Finish();
}

}  // namespace singa
