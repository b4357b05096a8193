#include <cmath>
#include <ranges>
#include <set>

#include "net/layer_registry.h"
#include "net/passes/passes.h"

namespace singa {
namespace {

/// The weightiest loss, and the last of equals. Without a loss, the last layer that computes.
size_t FindMainLayer(const LayerSpecs& specs) {
  size_t main = 0;
  float heaviest = -1;
  for (size_t i = 0; i < specs.size(); ++i) {
    const LayerProto& layer = specs[i].proto;
    const LayerRole role = KindOf(layer).traits.role;
    const float weight = role == LayerRole::kLoss
                             ? std::fabs(layer.loss_weight() * layer.softmaxloss_conf().scale())
                             : -1;
    if (role != LayerRole::kMetric && weight >= heaviest) {
      main = i;
      heaviest = weight;
    }
  }
  return main;
}

/// The new layer takes the name of the last, which it reads.
void AppendSigmoid(LayerSpecs& specs) {
  LayerSpec sigmoid = specs.back();
  sigmoid.proto.set_type(kSigmoid);
  const std::string scores = sigmoid.proto.name() + "#scores";
  specs.back().proto.set_name(scores);
  sigmoid.sources = {{.layer = scores, .origin = sigmoid.place.origin}};
  specs.push_back(std::move(sigmoid));
}

}  // namespace

void PruneForPrediction(LayerSpecs& specs) {
  specs.resize(FindMainLayer(specs) + 1);
  const LayerType type = specs.back().proto.type();
  if (LayerSpec& main = specs.back();
      KindOf(main.proto).traits.role == LayerRole::kLoss && type != kRBMHid) {
    RequireField(!main.sources.empty(), main.place.origin, "layer \"{}\" has no source",
                 main.proto.name());
    LayerProto output;
    output.set_name(main.proto.name());
    output.set_type(KindOf(main.proto).traits.reads_scores ? kSoftmax : kFlatten);
    if (output.type() == kSoftmax) output.mutable_softmax_conf()->set_per_position(true);
    main.proto = output;
    main.sources.resize(1);
  }
  if (type == kBinaryCrossEntropyLoss) AppendSigmoid(specs);

  std::set<std::string> needed = {specs.back().proto.name()};
  for (const LayerSpec& spec : std::views::reverse(specs)) {
    if (!needed.contains(spec.proto.name())) continue;
    for (const SourceName& source : spec.sources) needed.insert(source.layer);
  }
  std::erase_if(specs, [&](const LayerSpec& spec) { return !needed.contains(spec.proto.name()); });
}

}  // namespace singa
