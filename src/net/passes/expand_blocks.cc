#include <map>
#include <optional>

#include "core/text.h"
#include "net/layer_registry.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

using Layers = google::protobuf::RepeatedPtrField<LayerProto>;

/// A source as written. It may name a later layer, so it is looked up when all are known.
struct Reference {
  std::string text;
  std::vector<std::string> scopes = {""};
  std::string origin;
};

/// What a layer inherits from the blocks around it.
struct Scope {
  std::vector<std::string> paths = {""};  ///< Innermost first.
  bool frozen = false;
  bool repeated = false;
  bool phased = false;
  const LayerProto* placer = nullptr;  ///< The innermost block that says how workers share it.
  std::string segment = {};            ///< As in Node.
  bool decides_recomputing = false;    ///< Whether one of them gives `recompute`.
};

/// Staying whole within a stage is no wish of its own.
bool IsPlacedWithin(const Scope& scope, const LayerProto& layer) {
  const bool staged = scope.placer != nullptr && scope.placer->has_location();
  return layer.has_location() ||
         (layer.has_partition_dim() && (layer.partition_dim() >= 0 || !staged));
}

void InheritPlace(const Scope& scope, LayerSpec& spec) {
  if (scope.placer == nullptr || IsPlacedWithin(scope, spec.proto)) return;
  if (scope.placer->has_location()) {
    spec.proto.set_location(scope.placer->location());
  } else {
    spec.place.block_partition_dim = scope.placer->partition_dim();
  }
}

bool IsPhased(const LayerProto& layer) { return layer.include_size() + layer.exclude_size() > 0; }

class Expander {
 public:
  Expander(const NetProto& net, NetPhase phase)
      : in_phase_(net, phase), recompute_(net.recompute()) {
    Chain(net.layer(), "layer", {}, std::nullopt);
    RequireField(!specs_.empty(), "", "the net has no layers");
  }

  LayerSpecs Resolve() && {
    for (size_t i = 0; i < specs_.size(); ++i) {
      for (const Reference& reference : references_[i]) {
        specs_[i].sources.push_back(Find(reference, specs_[i].proto.name(), 0));
      }
    }
    return std::move(specs_);
  }

 private:
  /// The layer that the next one reads unless it names another.
  using Previous = std::optional<Reference>;

  Previous Chain(const Layers& layers, const std::string& field, const Scope& scope,
                 Previous previous) {
    for (int i = 0; i < layers.size(); ++i) {
      const std::string origin = fmt::format("{}[{}]", field, i);
      if (!WithinField(origin, "", [&] { return in_phase_(layers[i]); })) continue;
      RequireField(!layers[i].has_location() || layers[i].partition_dim() < 0, origin + ".location",
                   "layer \"{}\": a location keeps it whole on one worker, and partition_dim: {} "
                   "would split it over all; remove one of the two",
                   layers[i].name(), layers[i].partition_dim());
      previous = IsBlock(layers[i]) ? AddBlock(layers[i], origin, scope, previous)
                                    : AddLayer(layers[i], origin, scope, previous);
    }
    return previous;
  }

  static std::vector<Reference> SourcesOf(const LayerProto& layer, const std::string& origin,
                                          const Scope& scope, const Previous& previous) {
    std::vector<Reference> sources;
    sources.reserve(layer.srclayers_size());
    for (int i = 0; i < layer.srclayers_size(); ++i) {
      sources.push_back(
          {layer.srclayers(i), scope.paths, fmt::format("{}.srclayers[{}]", origin, i)});
    }
    if (sources.empty() && previous) sources.push_back(*previous);
    return sources;
  }

  Previous AddLayer(const LayerProto& layer, const std::string& origin, const Scope& scope,
                    const Previous& previous) {
    const std::string name = JoinPath(scope.paths.front(), layer.name());
    const LayerTraits traits = WithinLayer(origin, name, [&] { return KindOf(layer).traits; });
    RequireField(traits.role != LayerRole::kData || scope.paths.size() == 1, origin,
                 "layer \"{}\": an input cannot be inside a block", name);
    LayerSpec spec{layer, {origin, scope.paths}, {}, scope.phased || IsPhased(layer)};
    spec.proto.set_name(name);
    spec.segment = scope.segment;
    if (scope.frozen) spec.proto.set_frozen(true);
    InheritPlace(scope, spec);
    for (ParamProto& param : *spec.proto.mutable_param()) {
      if (scope.repeated && !param.name().empty()) {
        param.set_name(JoinPath(scope.paths.front(), param.name()));
      }
    }
    Emit(std::move(spec),
         SourcesOf(layer, origin, scope, traits.min_sources > 0 ? previous : std::nullopt));
    // Adding a loss or a metric must not change what the layers after it read.
    const bool reports = (traits.role == LayerRole::kLoss && layer.type() != kRBMHid) ||
                         traits.role == LayerRole::kMetric;
    return reports ? previous : Reference{.text = name, .origin = origin};
  }

  Previous AddBlock(const LayerProto& block, const std::string& origin, const Scope& outer,
                    const Previous& previous) {
    const std::string name = JoinPath(outer.paths.front(), block.name());
    const std::vector<Reference> sources = SourcesOf(block, origin, outer, previous);
    RequireField(sources.size() == 1, origin, "block \"{}\" needs one source, and has {}", name,
                 sources.size());
    RequireField(block.param().empty(), origin + ".param",
                 "block \"{}\" has no parameters of its own; move this into one of its layers",
                 name);
    RequireField(
        !block.has_unroll_len() && block.unroll_conn_type().empty() && block.shift().empty(),
        origin,
        "block \"{}\" is not unrolled as a whole; give unroll_len, unroll_conn_type and shift to "
        "its layers",
        name);
    Reference flow = sources.front();
    for (int copy = 0; copy < block.repeat(); ++copy) {
      Scope scope{outer.paths, outer.frozen || block.frozen(), outer.repeated || block.has_repeat(),
                  outer.phased || IsPhased(block),
                  IsPlacedWithin(outer, block) ? &block : outer.placer};
      const std::string path = block.has_repeat() ? fmt::format("{}.{}", name, copy) : name;
      scope.paths.insert(scope.paths.begin(), path);
      scope.segment = SegmentOf(block, path, outer);
      scope.decides_recomputing = outer.decides_recomputing || block.has_recompute();
      const Reference input = flow;
      flow = Chain(block.layer(), origin + ".layer", scope, input).value_or(input);
      if (IsResidual(block)) {
        const Previous shortcut = Chain(block.shortcut(), origin + ".shortcut", scope, input);
        LayerSpec sum{.place = {origin, scope.paths}, .segment = scope.segment};
        sum.proto.set_name(path + ".residual");
        sum.proto.set_type(kAdd);
        InheritPlace(scope, sum);
        const Reference result{.text = sum.proto.name(), .origin = origin};
        Emit(std::move(sum), {flow, shortcut.value_or(input)});
        flow = result;
      }
      if (block.has_repeat()) Claim(path, origin, flow);
    }
    Claim(name, origin, flow);
    return flow;
  }

  /// That of the layers in the copy at `path` of a block.
  std::string SegmentOf(const LayerProto& block, const std::string& path,
                        const Scope& outer) const {
    if (block.has_recompute()) return block.recompute() ? path : "";
    return recompute_ && IsResidual(block) && !outer.decides_recomputing ? path : outer.segment;
  }

  void Emit(LayerSpec spec, std::vector<Reference> sources) {
    Claim(spec.proto.name(), spec.place.origin, std::nullopt);
    specs_.push_back(std::move(spec));
    references_.push_back(std::move(sources));
  }

  /// A block's name stands for its `result`.
  void Claim(const std::string& name, const std::string& origin, std::optional<Reference> result) {
    RequireField(names_.size() < kMaxLayers, origin, "the net has more than {} layers and blocks",
                 kMaxLayers);
    RequireField(names_.emplace(name, std::move(result)).second, origin + ".name",
                 "two layers of one phase are named \"{}\"; rename one, or give each its phase, as "
                 "in `include: kTrain`",
                 name);
  }

  SourceName Find(const Reference& reference, const std::string& reader, int depth) const {
    RequireField(depth < 1000, reference.origin, "layer \"{}\": its sources form a cycle", reader);
    const size_t colon = reference.text.find(':');
    const std::string name = reference.text.substr(0, colon);
    const std::string output = colon == std::string::npos ? "" : reference.text.substr(colon + 1);
    for (const std::string& scope : reference.scopes) {
      const auto found = names_.find(JoinPath(scope, name));
      if (found == names_.end()) continue;
      const auto& [full_name, result] = *found;
      SourceName source =
          result ? Find(*result, reader, depth + 1) : SourceName{.layer = full_name};
      source.origin = reference.origin;
      if (!output.empty()) source.output = output;
      return source;
    }
    FailField(reference.origin, "layer \"{}\": there is no layer \"{}\" in its phase; {}", reader,
              name, Suggest(name, VisibleNames(reference.scopes)));
  }

  std::vector<std::string> VisibleNames(const std::vector<std::string>& scopes) const {
    std::vector<std::string> visible;
    for (const std::string& scope : scopes) {
      const std::string prefix = scope.empty() ? "" : scope + ".";
      for (const auto& entry : names_) {
        if (entry.first.starts_with(prefix)) visible.push_back(entry.first.substr(prefix.size()));
      }
    }
    return visible;
  }

  PhaseFilter in_phase_;
  bool recompute_;
  LayerSpecs specs_;
  std::vector<std::vector<Reference>> references_;  // The sources of each layer.
  std::map<std::string, std::optional<Reference>> names_;
};

}  // namespace

bool IsResidual(const LayerProto& layer) { return layer.residual() || !layer.shortcut().empty(); }

LayerSpecs ExpandBlocks(const NetProto& net, NetPhase phase) {
  return Expander(net, phase).Resolve();
}

}  // namespace singa
