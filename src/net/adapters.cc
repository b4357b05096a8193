#include "net/adapters.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "core/text.h"
#include "data/format.h"
#include "net/param_store.h"
#include "ops/linear/low_rank.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

/// "mlp.up_proj.weight" gives "mlp.up_proj", and "in_proj_weight" gives "in_proj".
std::string ModuleOf(std::string weight) {
  constexpr std::string_view kEnding = ".weight";
  if (weight.ends_with(kEnding) || weight.ends_with("_weight"))
    weight.resize(weight.size() - kEnding.size());
  return weight;
}

bool FitsTarget(const std::string& module, const std::string& target) {
  return module == target || module.ends_with("." + target);
}

}  // namespace

float ScaleOf(const LoraProto& conf) {
  return conf.has_alpha() ? conf.alpha() / static_cast<float>(conf.rank()) : 2;
}

bool TrainsFully(const LoraProto& conf, const std::string& param) {
  return std::ranges::any_of(conf.train_fully(), [&](const std::string& pattern) {
    return MatchPattern(pattern, param).has_value();
  });
}

void FreezeForLora(LayerSpecs& specs, const LoraProto& conf) {
  const auto is_text = [](const LayerSpec& spec) { return data::IsText(spec.proto); };
  bool spares_head = conf.targets().empty() && std::ranges::any_of(specs, is_text);
  for (LayerSpec& spec : std::views::reverse(specs)) {
    const bool head = BuiltinKindOf(spec.proto).multiplies && std::exchange(spares_head, false);
    LayerProto owner = spec.proto;
    if (!spec.place.original.empty()) owner.set_name(spec.place.original);
    if (TrainsFully(conf, ParamNameOf(owner, 0, "weight"))) continue;
    spec.place.adapts = !spec.proto.frozen() && !head;
    spec.proto.set_frozen(true);
  }
}

Tensor Adapted(Graph& graph, const Layer& layer, size_t weight, bool transposed, const Tensor& x,
               const Tensor& y) {
  LayerState& state = layer.state();
  if (!state.place.adapts) return y;
  const LoraProto& conf = *state.context->options.lora;
  const std::string name = state.ParamName(weight);
  const std::string module = ModuleOf(name);
  const auto fits = [&](const std::string& target) { return FitsTarget(module, target); };
  const auto place = static_cast<int>(weight);
  const ParamProto& written =
      place < state.proto.param_size() ? state.proto.param(place) : ParamProto::default_instance();
  if (written.has_share_from() || written.frozen() || TrainsFully(conf, name) ||
      (!conf.targets().empty() && std::ranges::none_of(conf.targets(), fits)))
    return y;

  const ParamSpec matrix = state.params[weight]->spec();
  const size_t output_axis = transposed ? 1 : 0;
  const int64_t inputs = matrix.shape[1 - output_axis];
  ParamSpec down{.role = "lora_A", .shape = {conf.rank(), inputs}, .fan_in = matrix.fan_in};
  ParamSpec up{.role = "lora_B", .shape = {matrix.shape[output_axis], conf.rank()}};
  // Workers cut the factor that has the axis along which they cut the matrix.
  ParamSpec& cut = matrix.feature_axis == output_axis ? up : down;
  cut.feature_axis = &cut == &up ? 0 : 1;
  cut.feature_runs = matrix.feature_runs;
  const Tensor a = graph.AddParam(down);
  const Tensor b = graph.AddParam(up);
  state.adapters.push_back(
      {name, module + ".lora_A.weight", module + ".lora_B.weight", transposed, ScaleOf(conf)});
  return ops::AddLowRank(y, conf.dropout() > 0 ? Dropout(x, conf.dropout()) : x, a, b,
                         ScaleOf(conf));
}

std::vector<Adapter> AdaptersOf(const NeuralNet& net) {
  std::vector<Adapter> all;
  std::set<std::string> seen;
  for (const Layer* layer : WholeLayersOf(net)) {
    for (const Adapter& adapter : layer->state().adapters) {
      if (seen.insert(adapter.weight).second) all.push_back(adapter);
    }
  }
  return all;
}

void RequireSoundAdapters(const NeuralNet& net) {
  const LoraProto* const conf = net.setup().lora.get();
  if (conf == nullptr) return;
  std::set<std::string> adapted;
  for (const Adapter& adapter : AdaptersOf(net)) adapted.insert(ModuleOf(adapter.weight));
  std::set<std::string> endings;
  for (const Layer* layer : WholeLayersOf(net)) {
    const LayerState& state = layer->state();
    const LayerKind& kind = BuiltinKindOf(state.proto);
    for (size_t i = 0; i < state.own_params(); ++i) {
      const std::string owner = ModuleOf(state.params[i]->name());
      const bool shares = owner != ModuleOf(state.ParamName(i));
      RequireField(
          !shares || !adapted.contains(owner), "lora_conf",
          "layer \"{}\" shares the weight of \"{}\" but not its adapter; leave that out of "
          "the targets, or apply the layer again with same_as",
          layer->name(), owner);
      if ((kind.multiplies || kind.attends) && !shares && state.params[i]->shape().rank() == 2)
        endings.insert(owner.substr(owner.rfind('.') + 1));
    }
  }
  for (int i = 0; i < conf->targets_size(); ++i) {
    const std::string& target = conf->targets(i);
    const auto fits = [&](const std::string& module) { return FitsTarget(module, target); };
    if (std::ranges::any_of(adapted, fits)) continue;
    FailField(fmt::format("lora_conf.targets[{}]", i),
              "no matrix \"{}\" can get an adapter, as that takes one that is neither frozen nor "
              "shared; {}",
              target, Suggest(target, std::vector(endings.begin(), endings.end())));
  }
  std::vector<std::string> trained;
  for (const Param* param : net.setup().params->whole().params()) {
    if (param->trainable()) trained.push_back(param->name());
  }
  for (int i = 0; i < conf->train_fully_size(); ++i) {
    const std::string& pattern = conf->train_fully(i);
    RequireField(
        std::ranges::any_of(
            trained,
            [&](const std::string& name) { return MatchPattern(pattern, name).has_value(); }),
        fmt::format("lora_conf.train_fully[{}]", i),
        "\"{}\" fits no parameter that could be trained in full; a head that is tied has the "
        "name of the embedding",
        pattern);
  }
  RequireField(!adapted.empty(), "lora_conf",
               "the net has no inner product or attention that could get an adapter; a layer with "
               "`frozen: true` gets none");
}

}  // namespace singa
