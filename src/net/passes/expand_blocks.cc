#include <algorithm>
#include <cmath>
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
  std::string segment = {};            ///< As in LayerSpec.
  bool decides_recomputing = false;    ///< Whether one of them gives `recompute`.
  /// The paths under which its parameters are named. They differ from `paths` within a `same_as`.
  std::vector<std::string> owners = {""};
  const Scope* outer = nullptr;  ///< That in which the block around it is written.
  /// The lists that its layers are written in, with their fields.
  std::vector<std::pair<const Layers*, std::string>> lists = {};
  int twin_depth = 0;  ///< How many `same_as` it is within.
};

/// One application of a layer or block.
struct Application {
  const LayerProto& layer;  ///< What is applied.
  std::string origin;
  const LayerProto& user;  ///< Gives it a name, sources and phases: itself, or a `same_as`.
  std::string user_origin;
};

void RequireBareTwin(LayerProto twin, const std::string& origin) {
  const std::string name = twin.name();
  for (const auto clear :
       {&LayerProto::clear_name, &LayerProto::clear_same_as, &LayerProto::clear_srclayers,
        &LayerProto::clear_include, &LayerProto::clear_exclude})
    (twin.*clear)();
  RequireField(twin.ByteSizeLong() == 0, origin + ".same_as",
               "layer \"{}\": beside same_as it can have only a name, srclayers and phases, as all "
               "else is its original's",
               name);
}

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

void ScaleRates(const LayerProto& block, std::span<LayerSpec> layers) {
  const auto last = static_cast<float>(layers.size()) - 1;
  for (size_t i = 0; i < layers.size(); ++i) {
    const float depth = last > 0 ? static_cast<float>(i) / last : 1;
    layers[i].place.lr_scale *= block.lr_scale() * std::pow(block.first_lr_scale(), 1 - depth);
  }
}

class Expander {
 public:
  Expander(const NetProto& net, NetPhase phase)
      : in_phase_(net, phase), recompute_(net.recompute()) {
    Chain(net.layer(), "layer", {.lists = {{&net.layer(), "layer"}}}, std::nullopt);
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

  std::string LayerFor(const std::string& name) const {
    if (name.find('#') != std::string::npos) return name;  // One copy of an unrolled layer.
    Require(names_.contains(name), "the net has no layer \"{}\"; {}", name,
            Suggest(name, VisibleNames({""})));
    return Find({.text = name}, name, 0).layer;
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
      previous = Add({layers[i], origin, layers[i], origin}, scope, previous);
    }
    return previous;
  }

  Previous Add(const Application& use, const Scope& scope, const Previous& previous) {
    if (use.layer.has_same_as()) return AddTwin(use, scope, previous);
    return IsBlock(use.layer) ? AddBlock(use, scope, previous) : AddLayer(use, scope, previous);
  }

  Previous AddTwin(const Application& use, const Scope& scope, const Previous& previous) {
    constexpr int kMostTwinDepth = 32;
    RequireBareTwin(use.layer, use.origin);
    const std::string field = use.origin + ".same_as";
    RequireField(scope.twin_depth < kMostTwinDepth, field,
                 "layer \"{}\": its same_as leads back to itself", use.layer.name());
    std::vector<std::string> names;
    for (const Scope* home = &scope; home != nullptr; home = home->outer) {
      for (const auto& [layers, list] : home->lists) {
        for (int i = 0; i < layers->size(); ++i) {
          const LayerProto& original = (*layers)[i];
          if (&original == &use.layer || IsInput(original)) continue;
          names.push_back(original.name());
          if (original.name() != use.layer.same_as()) continue;
          Scope twin = scope;
          twin.frozen = scope.frozen || home->frozen;
          twin.repeated = home->repeated;
          twin.owners = home->owners;
          twin.outer = home->outer;
          twin.lists = home->lists;
          ++twin.twin_depth;
          return Add({original, fmt::format("{}[{}]", list, i), use.user, use.user_origin}, twin,
                     previous);
        }
      }
    }
    FailField(field, "layer \"{}\": there is no layer or block \"{}\" to apply again; {}",
              use.layer.name(), use.layer.same_as(), Suggest(use.layer.same_as(), names));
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

  Previous AddLayer(const Application& use, const Scope& scope, const Previous& previous) {
    const LayerProto& layer = use.layer;
    const std::string& origin = use.origin;
    const std::string name = JoinPath(scope.paths.front(), use.user.name());
    const LayerKind kind = WithinLayer(origin, name, [&] { return KindOf(layer); });
    const LayerTraits& traits = kind.traits;
    RequireField(traits.role != LayerRole::kData || scope.paths.size() == 1, origin,
                 "layer \"{}\": an input cannot be inside a block", name);
    LayerSpec spec{layer, {origin, scope.owners}, {}, scope.phased || IsPhased(use.user)};
    if (scope.twin_depth > 0) spec.place.original = JoinPath(scope.owners.front(), layer.name());
    spec.proto.set_name(name);
    spec.place.lr_scale = layer.lr_scale();
    spec.segment = scope.segment;
    if (scope.frozen) spec.proto.set_frozen(true);
    InheritPlace(scope, spec);
    for (ParamProto& param : *spec.proto.mutable_param()) {
      if (scope.repeated && !param.name().empty()) {
        param.set_name(JoinPath(scope.owners.front(), param.name()));
      }
    }
    Emit(std::move(spec), SourcesOf(use.user, use.user_origin, scope,
                                    traits.min_sources > 0 ? previous : std::nullopt));
    // Adding a loss or a metric must not change what the layers after it read.
    const bool reports = (traits.role == LayerRole::kLoss && !kind.puts_out_features) ||
                         traits.role == LayerRole::kMetric;
    return reports ? previous : Reference{.text = name, .origin = origin};
  }

  Previous AddBlock(const Application& use, const Scope& outer, const Previous& previous) {
    const LayerProto& block = use.layer;
    const std::string& origin = use.origin;
    const std::string name = JoinPath(outer.paths.front(), use.user.name());
    const std::vector<Reference> sources = SourcesOf(use.user, use.user_origin, outer, previous);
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
    const size_t first = specs_.size();
    Reference flow = sources.front();
    for (int copy = 0; copy < block.repeat(); ++copy) {
      Scope scope{outer.paths, outer.frozen || block.frozen(), outer.repeated || block.has_repeat(),
                  outer.phased || IsPhased(use.user),
                  IsPlacedWithin(outer, block) ? &block : outer.placer};
      const std::string number = block.has_repeat() ? fmt::format(".{}", copy) : "";
      const std::string path = name + number;
      scope.paths.insert(scope.paths.begin(), path);
      scope.owners = outer.owners;
      scope.owners.insert(scope.owners.begin(),
                          JoinPath(outer.owners.front(), block.name()) + number);
      scope.outer = &outer;
      scope.lists = {{&block.layer(), origin + ".layer"},
                     {&block.shortcut(), origin + ".shortcut"}};
      scope.twin_depth = outer.twin_depth;
      scope.segment = SegmentOf(block, path, outer);
      scope.decides_recomputing = outer.decides_recomputing || block.has_recompute();
      const Reference input = flow;
      flow = Chain(block.layer(), origin + ".layer", scope, input).value_or(input);
      if (IsResidual(block)) {
        const Previous shortcut = Chain(block.shortcut(), origin + ".shortcut", scope, input);
        LayerSpec sum{.place = {origin, scope.owners}, .segment = scope.segment};
        sum.proto.set_name(path + ".residual");
        sum.proto.set_type(TypeThat(&LayerKind::joins_residuals));
        InheritPlace(scope, sum);
        const Reference result{.text = sum.proto.name(), .origin = origin};
        Emit(std::move(sum), {flow, shortcut.value_or(input)});
        flow = result;
      }
      if (block.has_repeat()) Claim(path, origin, flow);
    }
    ScaleRates(block, std::span(specs_).subspan(first));
    Claim(name, use.user_origin, flow);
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

void RewriteByLayers(LayerSpecs& specs) {
  std::vector<decltype(LayerKind::rewrite_net)> rewrites;
  for (const LayerSpec& spec : specs) {
    const auto rewrite = BuiltinKindOf(spec.proto).rewrite_net;
    if (rewrite != nullptr && std::ranges::count(rewrites, rewrite) == 0)
      rewrites.push_back(rewrite);
  }
  for (const auto rewrite : rewrites) rewrite(specs);
}

std::vector<std::string> ResolveLayerNames(const NetProto& net, NetPhase phase,
                                           std::span<const std::string> names) {
  std::vector<std::string> layers;
  if (names.empty()) return layers;
  const Expander expander(net, phase);
  for (const std::string& name : names) layers.push_back(expander.LayerFor(name));
  return layers;
}

LayerSpecs ExpandBlocks(const NetProto& net, NetPhase phase) {
  return Expander(net, phase).Resolve();
}

}  // namespace singa
