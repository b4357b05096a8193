#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "net/layer_registry.h"
#include "net/passes/passes.h"
#include "ops/loss/packed_scores.h"
#include "ops/sequence/decode_state.h"
#include "ops/shapes.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

/// Takes the place of a loss in a net that predicts.
class PredictionLayer final : public Layer {
 public:
  void Define(Graph& graph) override {
    const Probabilities probabilities = state().probabilities;
    Tensor y = graph.input();
    if (DecodeState* const text = state().context->options.decode_state.get()) {
      text->gives_scores = true;
      if (text->scores)
        text->scores = Tensor::Empty({y.shape()[0], ops::LastSize(y.shape())}, device());
      text->scores ? ops::ReadPackedScores(y, *text->scores) : graph.AddOutput(y);
      return;
    }
    if (probabilities == Probabilities::kPixelSoftmax) {
      graph.AddOutput(Softmax(Permute(y, {0, 2, 3, 1})));
      return;
    }
    if (probabilities != Probabilities::kSoftmax || y.shape().rank() != 3)
      y = Reshape(y, ops::Flattened(y.shape()));
    if (const float temperature = ToProto().softmaxloss_conf().temperature(); temperature != 1)
      y = y / temperature;
    if (probabilities == Probabilities::kSoftmax) y = Softmax(y);
    if (probabilities == Probabilities::kSigmoid) y = Sigmoid(y);
    graph.AddOutput(y);
  }
};

void ReplaceLoss(LayerSpec& spec) {
  const LayerKind loss = KindOf(spec.proto);
  if (loss.traits.role != LayerRole::kLoss || loss.puts_out_features) return;
  RequireField(!spec.sources.empty(), spec.place.origin, "layer \"{}\" has no source",
               spec.proto.name());
  spec.sources.resize(1);
  spec.proto.clear_param();
  spec.kind = {.traits = {.per_position = loss.probabilities == Probabilities::kSoftmax},
               .create = [] { return std::make_unique<PredictionLayer>(); },
               .probabilities = loss.probabilities};
}

}  // namespace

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

void PruneForPrediction(LayerSpecs& specs, std::span<const std::string> results) {
  std::set<std::string> wanted(results.begin(), results.end());
  if (wanted.empty()) wanted = {specs[FindMainLayer(specs)].proto.name()};
  std::set<std::string> needed = wanted;
  for (LayerSpec& spec : std::views::reverse(specs)) {
    if (!needed.contains(spec.proto.name())) continue;
    RequireField(KindOf(spec.proto).traits.role != LayerRole::kMetric || results.empty(),
                 spec.place.origin, "layer \"{}\" only reports, and has no output",
                 spec.proto.name());
    if (wanted.contains(spec.proto.name()) || BuiltinKindOf(spec.proto).traits.reads_scores)
      ReplaceLoss(spec);
    for (const SourceName& source : spec.sources) needed.insert(source.layer);
  }
  std::erase_if(specs, [&](const LayerSpec& spec) { return !needed.contains(spec.proto.name()); });
}

}  // namespace singa
