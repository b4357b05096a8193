#include <algorithm>

#include "net/passes/passes.h"

namespace singa {
namespace {

bool IsRbm(const LayerSpec& spec) {
  return spec.proto.type() == kRBMVis || spec.proto.type() == kRBMHid;
}

void Pair(LayerSpec& visible, LayerSpec& hidden) {
  const RBMProto first = visible.proto.rbm_conf();
  const RBMProto second = hidden.proto.rbm_conf();
  RequireField(first.has_hdim() || second.has_hdim(), "rbm_conf",
               "it needs rbm_conf {{ hdim: N }}");
  const int32_t size = second.has_hdim() ? second.hdim() : first.hdim();
  RequireField(!first.has_hdim() || first.hdim() == size, "rbm_conf.hdim",
               "its hdim is {}, but that of \"{}\" is {}", size, visible.proto.name(),
               first.hdim());
  visible.proto.mutable_rbm_conf()->set_hdim(size);
  hidden.proto.mutable_rbm_conf()->set_hdim(size);
  // SINGA 0.3 has the visible layer name the hidden one too.
  std::erase_if(visible.sources,
                [&](const SourceName& source) { return source.layer == hidden.proto.name(); });

  // The hidden layer's parameters are the weight, its own bias and the visible one's.
  LayerProto& layer = hidden.proto;
  const int own = second.bias_term() ? 2 : 1;
  RequireField(layer.param_size() <= own, "param", "it has {} parameters, but {} param blocks", own,
               layer.param_size());
  while (layer.param_size() < own) layer.add_param();
  RequireField(!layer.param(0).has_init() || layer.param(0).has_share_from(), "param[0].init",
               "its weight is that of \"{}\"; write the init there", visible.proto.name());
  layer.mutable_param(0)->set_share_from(ParamNameOf(visible.proto, 0, "weight"));
  if (first.bias_term()) layer.add_param()->set_share_from(ParamNameOf(visible.proto, 1, "bias"));
}

}  // namespace

void PairRbms(LayerSpecs& specs) {
  if (std::ranges::none_of(specs, IsRbm)) return;
  for (LayerSpec& spec : specs) {
    if (!IsRbm(spec)) spec.proto.set_frozen(true);
    if (spec.proto.type() != kRBMHid) continue;
    WithinLayer(spec.place.origin, spec.proto.name(), [&] {
      const auto visible = std::ranges::find_if(specs, [&](const LayerSpec& other) {
        return other.proto.type() == kRBMVis && spec.sources.size() == 1 &&
               other.proto.name() == spec.sources.front().layer;
      });
      RequireField(visible != specs.end(), "srclayers", "its one source must be a kRBMVis");
      Pair(*visible, spec);
    });
  }
}

}  // namespace singa
